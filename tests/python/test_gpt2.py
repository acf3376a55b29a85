"""examples/gpt2, whose path is in WEIR_GPT2, against NumPy and against transformers."""

import json
import os
import subprocess

import numpy as np
import pytest

PROGRAM = os.environ.get("WEIR_GPT2", "")
pytestmark = pytest.mark.skipif(not os.path.isfile(PROGRAM), reason="WEIR_GPT2 names no program")

# No size is a multiple of a warp, and there are more ids and positions than a block has threads.
WIDTH, HEADS, LAYERS, VOCABULARY, POSITIONS = 120, 3, 2, 1501, 1100
CONFIG = {"n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS, "layer_norm_epsilon": 0.01}
CONFIG |= {"vocab_size": VOCABULARY, "n_positions": POSITIONS}
PROMPT = [VOCABULARY - 1, 0, 77]


def random_weights():
    normal = np.random.default_rng(16).normal
    weights = {"wte.weight": normal(0, 0.1, (VOCABULARY, WIDTH))}
    weights["wpe.weight"] = normal(0, 0.7, (POSITIONS, WIDTH))
    linears = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4)}
    for i in range(LAYERS):
        for name, (m, n) in {**linears, "mlp.c_proj": (4, 1)}.items():
            weights[f"h.{i}.{name}.weight"] = normal(0, 0.12 / m, (m * WIDTH, n * WIDTH))
            weights[f"h.{i}.{name}.bias"] = normal(0, 0.05, n * WIDTH)
    for name in ["ln_f", *(f"h.{i}.ln_{j}" for i in range(LAYERS) for j in (1, 2))]:
        weights[f"{name}.weight"] = normal(1, 0.2, WIDTH)
        weights[f"{name}.bias"] = normal(0, 0.05, WIDTH)
    return {name: weight.astype("float32") for name, weight in weights.items()}


WEIGHTS = random_weights()


def reference_logits(ids):
    """Computes all positions at once, in float64 and with no cache."""
    w = {name: weight.astype("float64") for name, weight in WEIGHTS.items()}

    def norm(x, name):
        variance = x.var(-1, keepdims=True) + CONFIG["layer_norm_epsilon"]
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(variance)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    def linear(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    x = w["wte.weight"][ids] + w["wpe.weight"][: len(ids)]
    for i in range(LAYERS):
        qkv = linear(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn")
        q, k, v = qkv.reshape(len(ids), 3, HEADS, -1).transpose(1, 2, 0, 3)
        scores = np.tril(np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(WIDTH // HEADS)))
        mixed = scores / scores.sum(-1, keepdims=True) @ v
        x = x + linear(mixed.transpose(1, 0, 2).reshape(x.shape), f"h.{i}.attn.c_proj")
        y = linear(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
        y = 0.5 * y * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))
        x = x + linear(y, f"h.{i}.mlp.c_proj")
    return norm(x, "ln_f") @ w["wte.weight"].T


def save(folder, prefix="", config=(), entries=()):
    """Writes the tensors at odd offsets. `config` and `entries` replace parts of the JSON."""
    header, end = {}, 0
    for name, weight in WEIGHTS.items():
        begin, end = end, end + weight.nbytes
        entry = {"dtype": "F32", "shape": weight.shape, "data_offsets": [begin, end]}
        if (change := dict(entries).get(name, {})) is not None:
            header[prefix + name] = entry | change
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)
    data = b"".join(weight.tobytes() for weight in WEIGHTS.values())
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    (folder / "config.json").write_text(json.dumps(CONFIG | dict(config)))
    return folder


def run(*arguments):
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def generate(folder, prompt, count, *options):
    result = run("-n", count, *options, folder, *prompt)
    assert result.returncode == 0, result.stderr
    return [int(word) for word in result.stdout.split()]


def assert_refused(result, *causes):
    assert (result.returncode, result.stdout) == (1, "")
    assert all(cause in result.stderr for cause in causes), result.stderr


@pytest.mark.parametrize(
    ("dtype", "count", "slack"),
    [("float32", POSITIONS - len(PROMPT), 1e-4), ("float16", 100, 0.02), ("bfloat16", 100, 0.15)],
)
def test_each_token_is_the_best_by_numpy(tmp_path, device, dtype, count, slack):
    """Rounding may pick another token only if that is within `slack` of the best."""
    ids = generate(save(tmp_path), PROMPT, count, "-p", device, "-d", dtype)
    assert len(ids) == count and len(set(ids)) > 20
    logits = reference_logits(PROMPT + ids)[len(PROMPT) - 1 : -1]
    assert (logits.max(-1) - logits[range(count), ids]).max() <= slack


def test_a_gpu_gives_the_tokens_of_the_cpu(tmp_path, gpu):
    assert generate(save(tmp_path), PROMPT, 100, "-p", gpu) == generate(tmp_path, PROMPT, 100)


def test_one_step_with_prefixed_names(tmp_path):
    assert generate(save(tmp_path, "transformer."), [5], 1) == [reference_logits([5]).argmax()]


@pytest.mark.parametrize(
    ("options", "ids", "causes"),
    [
        ([], [], ["usage"]),
        (["-x"], [1], ["usage"]),
        ([], [1, VOCABULARY], ["token id", "0 to 1500", "1501"]),
        ([], [-1], ["token id", "-1"]),
        ([], ["1x"], ["token id", "1x"]),
        (["-n", POSITIONS], [1], ["too long", "1101", "1100"]),
        (["-n", 0], [1], ["new tokens"]),
        (["-d", "int8"], [1], ["int8", "bfloat16"]),
        (["-p", "tpu"], [1], ["tpu"]),
    ],
)
def test_bad_arguments(tmp_path, options, ids, causes):
    assert_refused(run(*options, save(tmp_path), *ids), *causes)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (None, "no tensor"),
        ({"shape": [2, 60]}, "[2, 60]"),
        ({"dtype": "I32"}, "I32"),
        ({"dtype": "F16"}, "offsets"),
        ({"data_offsets": [-4 * WIDTH, 0]}, "offsets"),
        ({"data_offsets": "all"}, "malformed"),
    ],
)
def test_a_wrong_tensor(tmp_path, change, cause):
    assert_refused(run(save(tmp_path, entries={"ln_f.bias": change}), 1), "ln_f.bias", cause)


@pytest.mark.parametrize(
    ("key", "value"), [("n_head", 7), ("n_layer", None), ("activation_function", "relu")]
)
def test_a_wrong_config(tmp_path, key, value):
    assert_refused(run(save(tmp_path, config={key: value}), 1), "config.json", key)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_missing_file(tmp_path, name):
    (save(tmp_path) / name).unlink()
    assert_refused(run(tmp_path, 1), name, "No such file")


@pytest.mark.parametrize("kept", [0, 7, 100, -1])
def test_a_truncated_file(tmp_path, kept):
    file = save(tmp_path) / "model.safetensors"
    file.write_bytes(file.read_bytes()[:kept])
    assert_refused(run(tmp_path, 1), "truncated")


def test_distilgpt2_gives_the_tokens_of_transformers(distilgpt2, torch, device):
    from transformers import GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained(distilgpt2)
    for prompt in [[464, 3139, 286, 4881, 318], [7454, 2402, 257, 640, 11, 612, 373, 257]]:
        options = {"max_new_tokens": 40, "do_sample": False}
        expected = model.generate(torch.tensor([prompt]), **options)[0, len(prompt) :].tolist()
        assert len(expected) >= 10  # It stops early at the end of a text.
        assert generate(distilgpt2, prompt, len(expected), "-p", device) == expected
