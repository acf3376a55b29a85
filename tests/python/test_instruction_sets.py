"""Tests that the CPU's instruction sets give the same results."""


def test_sums_that_depend_on_their_order_have_the_same_bits(run_python, monkeypatch):
    """Huge terms cancel in each row, so the order decides which small ones are rounded away."""
    program = """
        import numpy as np, weir
        random = np.random.default_rng(0)
        for dtype in "bfloat16", "float32", "float64":
            for length in 31, 64, 100, 1001:
                rows = random.uniform(-1, 1, (50, length))
                rows[:, :4] = 2.0**52, -(2.0**52), 2.0**50, -(2.0**50)
                terms = weir.to(weir.from_dlpack(random.permuted(rows, axis=1)), "cpu", dtype)
                sums = weir.to(weir.from_dlpack(np.zeros(50)), "cpu", dtype)
                weir.sum(sums, terms, [1])
                print(np.from_dlpack(weir.to(sums, "cpu", "float64")).tolist())
    """
    outputs = set()
    for isa in "scalar", "avx2", "avx512":
        monkeypatch.setenv("WEIR_CPU_ISA", isa)
        outputs.add(run_python(program))
    assert [len(output.splitlines()) for output in outputs] == [12]
