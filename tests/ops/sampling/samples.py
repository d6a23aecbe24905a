import numpy as np

from samples import spread


def samples():
    chances = spread(2, 3, low=0, high=1)
    yield "randint", (-3, 5, [2, 3], "int64", "cpu")
    yield "randperm", (5, "int32", "cpu")
    yield "bernoulli", (chances,)
    yield "binomial", (np.array([3, 20, 200]), chances)
    yield "poisson", (chances * 20,)
    yield "multinomial", (chances, 2, False)
    yield "standard_gamma", (chances * 3,)
    yield "dirichlet", (chances * 3,)
    yield "truncated_gaussian_random", ([2, 3], 1.0, 2.0, 0, -1.0, 2.0, "float64", "cpu")
    yield "exponential_", (chances, 2.0)
    yield "gaussian_inplace", (chances, 1.0, 2.0, 0)
    yield "uniform_inplace", (chances, -1.0, 2.0, 0, 2, 3, 5.0)
    yield "uniform_random_batch_size_like", (chances, [-1, 2])


def integer_calls(x, y):
    lowest = int(x[0, 0])
    yield "randint", (lowest, lowest + 1, [1], x.dtype), x[0, :1]
    yield "randperm", (1, x.dtype), np.zeros(1, x.dtype)


def is_random(name, args):
    return True


def order(name, args):
    return 0 if name in ("standard_gamma", "dirichlet") else None


def differs_from_paddle(name, args):
    return "the generators differ"
