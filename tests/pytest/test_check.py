import devmatrix
import pytest
import torch
from devmatrix import check
from fused import Cube, fused_gate, gate, inputs, written


@pytest.mark.parametrize("rows", [0, 1, 40, 400])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_passed(dtype, rows):
    (report,) = check(fused_gate, gate, *inputs(dtype, rows))
    assert (report.array, report.checked) == ("result", 100 * rows)
    assert rows < 40 or 0 < report.resolution < 0.01


@pytest.mark.parametrize("rows", [40, 400])
def test_mismatch_of_scale(rows):
    check(lambda x, y: fused_gate(x, y, 1.015), gate, *inputs(rows=rows))


def test_mismatch_in_one_element_of_many():
    def kernel(x, y):
        result = fused_gate(x, y)
        result[-7, 3] += 1
        return result

    with pytest.raises(AssertionError, match=r"wrong in 1 of 40000 elements") as caught:
        check(kernel, gate, *inputs(rows=400))
    raise caught.value


def test_passed_gradient():
    x = inputs()[0].requires_grad_()
    assert [report.array for report in check(lambda x: Cube.apply(x, 3), lambda x: x**3, x)] == ["result", "x.grad"]
    assert x.grad is None


def test_mismatch_of_gradient():
    check(lambda x: Cube.apply(x, 3.05), lambda x: x**3, inputs()[0].requires_grad_())


def test_unwritten():
    check(lambda x: written(2 * x, -1), lambda x: 2 * x, torch.randn(50))


def test_out_of_bounds():
    check(lambda x: written(2 * x, 1), lambda x: 2 * x, torch.randn(50))


def test_input_modified():
    check(lambda x: x.neg_().clone(), lambda x: -x, torch.randn(50))


def test_passed_update_in_place():
    x, y = inputs()
    before = x.clone()
    assert [own.array for own in check(lambda x, y: x.add_(y).shape[:0], lambda x, y: (x.add_(y), ())[1], x, y)] == [
        "x"
    ]
    assert torch.equal(x, before)


def test_mismatch_with_no_update():
    check(lambda x, y: None, lambda x, y: (x.add_(y), None)[1], *inputs())


def test_passed_structures_and_layouts():
    def function(pair, *, scale, phase):
        return {"sum": pair[0] * scale + pair[1], "more": (pair[0].argmax(1), None, phase * phase)}

    def kernel(pair, **others):
        assert pair[0].stride() == (1, 100) and pair[1].stride() == (0, 1) and pair[1].data_ptr() % 16 == 12
        return function(pair, **others)

    x, y = inputs(torch.float32)
    pair = [x.T, y[0, 3:43].expand(100, 40)]
    reports = check(kernel, function, pair, scale=0.3, phase=torch.randn(70, dtype=torch.complex64))
    assert [report.array for report in reports] == ["result['sum']", "result['more'][0]", "result['more'][2]"]


def test_passed_tied_index():
    check(lambda x: 7 - x.flip(1).argmax(1), lambda x: x.argmax(1), torch.randint(3, (30, 8)).float())


def rough(x):
    return (x.exp() * (1 + 6e-6 * torch.linspace(0, 1e4, len(x)).sin())).float()


def test_passed_with_the_advice():
    x = torch.randn(2000)
    with pytest.raises(AssertionError, match=r"@pytest.mark.devmatrix\(scale = \d+\)"):
        check(rough, torch.exp, x)
    with devmatrix.tolerance(scale=8):
        check(rough, torch.exp, x)


@pytest.mark.devmatrix(precision="f16")
def test_passed_with_a_mark():
    check(lambda x: x.half().exp().float(), torch.exp, torch.randn(2000))


@pytest.mark.parametrize(
    ("kernel", "reference", "kind", "words"),
    [
        (torch.t, torch.exp, AssertionError, r"`result` has the shape \[3, 2\], but the reference's has \[2, 3\]"),
        (
            lambda x: (x, x),
            torch.exp,
            AssertionError,
            r"gives `result\[0\]`, `result\[1\]`, but the reference `result`",
        ),
        (torch.exp, lambda x: torch.dropout(x, 0.5, True), ValueError, "the reference .* draws random numbers"),
        (lambda x: None, lambda x: None, ValueError, "nothing to check"),
        (lambda x: "x", torch.exp, TypeError, "the kernel's `result` is a str"),
        (torch.ones(1), torch.exp, TypeError, "the kernel must be a function"),
        (torch.exp, lambda x: x[5], IndexError, "out of bounds"),
    ],
)
def test_passed_bad_use(kernel, reference, kind, words):
    with pytest.raises(kind, match=words):
        check(kernel, reference, torch.randn(2, 3))
