"""Fine-tune a pretrained ONNX sentence encoder to route messages, and export it again.

pip install 'samediff[onnx,hub]'
python examples/fine_tune_minilm.py [tuned.onnx]

The first run downloads Xenova/all-MiniLM-L6-v2 (90 MB) from the Hugging Face hub.
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import samediff
from samediff.training import Adam

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

# Made-up messages. The last two of each kind are held out.
MESSAGES = {
    "billing": [
        "I was charged twice this month",
        "Please send me last year's invoices",
        "Why did the price of my plan go up?",
        "My card has expired, how do I pay now?",
        "I want a refund for the unused seats",
        "The tax on my receipt looks wrong",
        "You took too much money from my bank",
        "Can I pay once a year instead?",
    ],
    "delivery": [
        "My parcel has not arrived",
        "The tracking page has not changed for a week",
        "Can you ship it to my office instead?",
        "The box was crushed when it came",
        "When will my order leave the warehouse?",
        "The courier left it at the wrong door",
        "Nobody was home when the van came",
        "How long does postage to Norway take?",
    ],
    "login": [
        "I forgot my password",
        "The sign-in code never reaches my phone",
        "My account is locked after three attempts",
        "The reset link says that it has expired",
        "I am logged out every few minutes",
        "How do I turn on two-step verification?",
        "It does not recognise my user name",
        "Someone else has changed my credentials",
    ],
}


def batch(tokenizer: Tokenizer, part: slice) -> dict[str, np.ndarray]:
    pairs = [(text, i) for i, texts in enumerate(MESSAGES.values()) for text in texts[part]]
    encoded = tokenizer.compile().encode_batch([text for text, _ in pairs])
    longest = max(sum(e.attention_mask) for e in encoded)
    return {
        "input_ids": np.array([e.ids[:longest] for e in encoded]),
        "attention_mask": np.array([e.attention_mask[:longest] for e in encoded]),
        "token_type_ids": np.array([e.type_ids[:longest] for e in encoded]),
        "labels": np.array([label for _, label in pairs]),
    }


def main(path: str | None = None, epochs: int = 6) -> float:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    train, test = batch(tokenizer, slice(-2)), batch(tokenizer, slice(-2, None))

    # The import is an ordinary graph, so a new head is added like any other ops.
    sd = samediff.import_onnx(hf_hub_download(REPOSITORY, "onnx/model.onnx"), trainable=True)
    mask = sd["attention_mask"].astype("float32")[:, :, None]
    sentence = (sd["last_hidden_state"] * mask).sum(1) / mask.sum(1)
    head = sd.var("head", shape=(sentence.shape[1], len(MESSAGES)), init="xavier")
    logits = (sentence @ head).rename("logits")
    labels = sd.placeholder("labels", "int64", ("batch_size",))
    sd.loss.sparse_softmax_cross_entropy(logits, labels).mean(name="loss").mark_as_loss()

    def accuracy() -> float:
        return float((logits.eval(test).argmax(1) == test["labels"]).mean())

    print(f"held-out accuracy before: {accuracy():.0%}")
    history = sd.fit(train, epochs=epochs, batch_size=6, updater=Adam(5e-5))
    print(f"loss: {history.loss[0]:.3f} -> {history.loss[-1]:.3f}")
    print(f"held-out accuracy after: {accuracy():.0%}")
    if path:
        sd.export_onnx(path, logits)
    return accuracy()


if __name__ == "__main__":
    main(*sys.argv[1:2])
