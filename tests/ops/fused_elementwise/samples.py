from samples import spread


def samples():
    x = spread(2, 3)
    yield "fused_elemwise_activation", (x, spread(2), ["elementwise_mul", "tanh"], 0, 0.0, True)
    yield "fused_elemwise_add_activation", (x, spread(3), ["gelu", "elementwise_add"])


def differs_from_paddle(name, args):
    return "Paddle has it only in static graphs"
