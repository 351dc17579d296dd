"""Head's outputs against base's."""

import pytest

UNSEEDED = "torch.rand(9, generator=torch.Generator().manual_seed(time.time_ns()))"
UNFILLED = "lambda x: x + bias if False else x, (x,)"


@pytest.mark.parametrize(
    ("base", "head", "status", "said"),
    [
        ("torch.relu, (x,)", "torch.relu_, (x,)", "wrong", "head overwrites args[0]"),
        ("nn.Dropout().eval(), (x,)", "nn.Dropout(), (x,)", "wrong", "dropout is active on head alone"),
        ("nn.Dropout(), (x,)", "nn.Dropout(), (x,)", "pass", ""),
        (*[f"functools.partial(torch.sin, {UNSEEDED})"] * 2, "incomparable", "different weights"),
        (*["lambda: GLOBAL.sin()"] * 2, "incomparable", "different weights"),
        (UNFILLED, UNFILLED, "pass", ""),
    ],
)
def test_outputs(session, tmp_path, base, head, status, said):
    def side(workload):
        return session(
            f"import functools\nGLOBAL = {UNSEEDED}\n@benchmark\ndef case():\n x = torch.randn(99)\n"
            f" if not len(x): bias = x\n return Workload({workload})"
        )

    saved = str(tmp_path / "outputs.pt")
    side(base).check(accuracy=True, save_outputs=saved)
    found = side(head).check(accuracy=True, base_outputs=saved)["outputs"]
    assert (found["status"], said in found["reason"]) == (status, True), found
