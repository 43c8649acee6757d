"""Recover a complex image from the magnitudes of its coded diffraction patterns.

A detector sees |FFT(mask * image)| for a few known masks, and no phases. The gradient for a complex
variable is dL/dRe + i dL/dIm, so plain gradient descent applies to the image as it is.
"""

import numpy as np

from samediff import SameDiff


def diffraction(image, masks):
    """The magnitudes that the detector sees. It takes arrays and variables alike."""
    return abs(np.fft.fft2(masks * image, norm="ortho"))


def retrieve(magnitudes: np.ndarray, masks: np.ndarray, steps: int = 400) -> np.ndarray:
    """An image that has these magnitudes, found by descent from a flat one."""
    sd = SameDiff()
    image = sd.var("image", np.ones(masks.shape[1:], "complex128"))
    loss = np.sum((diffraction(image, masks) - magnitudes) ** 2) / (2 * len(masks))
    (gradient,) = sd.gradients(loss, image)
    descend = sd.function([], loss, updates={image: image - 1.5 * gradient})
    for step in range(steps):
        misfit = descend()
        if step % 100 == 0:
            print(f"step {step:3}: loss {misfit:.2e}")
    return image.get_arr()


def main(size: int = 32, patterns: int = 6) -> float:
    """Return the relative error of the recovered image."""
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    truth = (0.5 + (x**2 + y**2 < 0.4)) * np.exp(3j * x * y + 2j * x)
    masks = np.exp(2j * np.pi * np.random.default_rng(0).random((patterns, size, size)))

    found = retrieve(diffraction(truth, masks), masks)
    # Magnitudes cannot reveal a phase that all pixels share.
    found *= np.exp(1j * np.angle(np.vdot(found, truth)))
    error = float(np.linalg.norm(found - truth) / np.linalg.norm(truth))
    print(f"relative error: {error:.1e}")
    return error


if __name__ == "__main__":
    main()
