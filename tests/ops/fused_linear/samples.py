from samples import spread


def samples():
    for x, y, trans_x, trans_y, activation in [
        ((2, 3), (3, 2), False, False, "none"),
        ((2, 1, 3), (2, 3), False, True, "relu"),
        ((3, 1, 2), (3, 2), True, False, "gelu"),
        ((3, 2), (2, 3), True, True, "relu"),
        ((0, 3), (3, 2), False, False, "gelu"),
        ((2, 0), (0, 2), False, False, "relu"),
        ((2, 3), (3, 0), False, False, "none"),
    ]:
        tensors = spread(*x), spread(*y, seed=1), spread(y[not trans_y], seed=2)
        yield "fused_gemm_epilogue", (*tensors, trans_x, trans_y, activation)
    for rows in [(2, 2), (), (0,)]:
        pair = spread(*rows, 3), spread(*rows, 2)
        yield "fused_linear_param_grad_add", (*pair, spread(3, 2), spread(2), True, True)
        yield "fused_linear_param_grad_add", (*pair, None, None, False, bool(rows))


def differs_from_paddle(name, args):
    return "Paddle has no CPU kernel"
