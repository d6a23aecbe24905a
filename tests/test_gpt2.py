"""examples/gpt2.py on the pretrained model, and its formulas in a tiny one with random weights."""

import copy
import importlib
import re
import sys

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.builds


@pytest.fixture(scope="module")
def example(root):
    # Imported by name, as a pickle has to find its classes.
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root / "examples")
        yield importlib.import_module("gpt2")
    del sys.modules["gpt2"]


@pytest.fixture
def stock():
    torch.manual_seed(0)
    sizes = {"vocab_size": 97, "n_positions": 32, "n_embd": 16, "n_layer": 2, "n_head": 2}
    # With the default's small weights, the activation would hardly matter.
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, initializer_range=0.3)
    model = transformers.GPT2LMHeadModel(config).eval()
    # Otherwise it logs a warning, which breaks the graph.
    model.loss_type = "ForCausalLM"
    return model


@pytest.fixture
def ours(example, stock):
    return example.swap(copy.deepcopy(stock))


def tokens(length=12):
    return torch.randint(97, (2, length), generator=torch.Generator().manual_seed(length))


def gradients(model, x, use_cache=False):
    loss = model(x, labels=x, use_cache=use_cache).loss
    names, parameters = zip(*model.named_parameters(), strict=True)
    return dict(zip(names, torch.autograd.grad(loss, parameters), strict=True))


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


def test_the_pretrained_model_learns_as_stock_does(example, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["gpt2.py", "--steps", "3"])
    example.main()
    printed = capsys.readouterr().out
    assert re.findall(r"(\w+) +relative error", printed) == ["logits", "loss", "gradient"]
    found = re.search(r"Held-out loss: before (\S+), stock (\S+), ours (\S+)", printed)
    before, stock, ours = map(float, found.groups())
    assert before - stock > 0.05
    assert before - ours == pytest.approx(before - stock, rel=0.02)


def test_the_check_tells_the_exact_gelu_from_the_approximate_one(example, stock, ours):
    example.check(stock, ours, tokens())
    for block in ours.transformer.h:
        block.mlp.act = torch.nn.GELU(approximate="none")
    with pytest.raises(SystemExit, match="logits"):
        example.check(stock, ours, tokens())


def test_the_swap_leaves_no_stock_layer_and_keeps_the_checkpoint(example, stock, ours):
    replaced = torch.nn.LayerNorm, type(stock.transformer.h[0].mlp.act)
    assert not any(isinstance(module, replaced) for module in ours.modules())
    assert ours.loss_function is example.next_token_loss
    assert_close(ours.state_dict(), stock.state_dict())


@pytest.mark.parametrize("options", [{}, {"num_items_in_batch": 50}])
def test_the_loss_ignores_padding(stock, ours, options):
    x, labels = tokens(), tokens()
    labels[0, 7:] = -100
    assert_close(ours(x, labels=labels, **options).loss, stock(x, labels=labels, **options).loss)


def test_twenty_lengths_compile_no_more_graphs_than_stock(stock, ours):
    from torch._dynamo.testing import CompileCounterWithBackend

    def count_graphs(model):
        # Both models have one `forward`, for which torch remembers which axes vary.
        torch.compiler.reset()
        backend = CompileCounterWithBackend("aot_eager")
        compiled = torch.compile(model, backend=backend, fullgraph=True)
        for length in range(5, 25):
            x = tokens(length)
            assert_close([*gradients(compiled, x).values()], [*gradients(stock, x).values()])
        return backend.frame_count

    assert 0 < count_graphs(ours) <= count_graphs(stock) <= 2


def test_the_whole_model_is_saved_and_loaded(example, stock, ours, tmp_path):
    torch.save(ours, tmp_path / "model.pt")
    loaded = torch.load(tmp_path / "model.pt", weights_only=False)
    assert isinstance(loaded.transformer.ln_f, example.LayerNorm)
    assert loaded.loss_function is example.next_token_loss
    assert_close(gradients(loaded, tokens()), gradients(stock, tokens()))


def test_a_deep_copy_has_its_own_parameters(stock, ours):
    copied = copy.deepcopy(ours)
    torch.nn.init.zeros_(ours.transformer.ln_f.weight)
    assert_close(gradients(copied, tokens()), gradients(stock, tokens()))


def test_the_meta_device(ours):
    # Without a cache, transformers reads the positions' values to look for packed sequences.
    found = gradients(ours.to("meta"), tokens().to("meta"), use_cache=True)
    assert all(gradient.is_meta for gradient in found.values())
    shapes = {name: parameter.shape for name, parameter in ours.named_parameters()}
    assert {name: gradient.shape for name, gradient in found.items()} == shapes


def test_func_grad_of_a_functional_call(stock, ours):
    x = tokens()

    def loss(parameters):
        options = {"labels": x, "use_cache": False}
        return torch.func.functional_call(ours, parameters, x, options).loss

    parameters = {name: parameter.detach() for name, parameter in ours.named_parameters()}
    assert_close(torch.func.grad(loss)(parameters), gradients(stock, x))
