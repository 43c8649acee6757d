import numpy as np

from samediff import SameDiff


def test_a_profile_names_kernels_and_lines_and_updates_nothing():
    sd = SameDiff()
    x, w = sd.placeholder("x", "float32", ("n", 64)), sd.var("w", shape=(64, 64), init="xavier")
    hidden = (x @ w).rename("hidden")
    loss = np.sort(np.tanh(hidden), axis=1)[:, 0].sum()
    f = sd.function([x], loss, updates={w: w - sd.gradients(loss, w)[0]})
    before = w.get_arr()
    profile = f.profile(np.ones((300, 64)), calls=2)
    assert (w.get_arr() == before).all()
    products = [k.is_backward for k in profile.kernels if k.ops and k.ops[-1] is hidden.creator]
    assert set(products) == {False, True}
    assert "NumPy" in [kernel.loops for kernel in profile.kernels]
    assert profile.lines[hidden.creator.site] > 0
    assert 'hidden = (x @ w).rename("hidden")' in str(profile)
