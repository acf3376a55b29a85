"""A real checkpoint through weir.to. It is downloaded by name, so this skips when offline."""

import weir


def assert_same_state(torch, got, want):
    assert list(got) == list(want)
    for name, tensor in want.items():
        assert (got[name].dtype, got[name].shape) == (tensor.dtype, tensor.shape), name
        assert got[name].cpu().numpy().tobytes() == tensor.cpu().numpy().tobytes(), name


def test_distilgpt2_goes_through_bit_for_bit(torch, distilgpt2, device):
    from safetensors.torch import load_file
    from transformers import GPT2LMHeadModel

    stored = load_file(f"{distilgpt2}/model.safetensors")
    assert_same_state(torch, weir.to(stored, device), stored)

    model = GPT2LMHeadModel.from_pretrained(distilgpt2).to(device).eval()
    state = weir.to(weir.to(model.state_dict(), "cpu"), device)
    assert_same_state(torch, state, model.state_dict())
    assert state["lm_head.weight"] is state["transformer.wte.weight"]
    assert state["lm_head.weight"].data_ptr() != model.lm_head.weight.data_ptr()

    with torch.device("meta"):
        twin = GPT2LMHeadModel(model.config).eval()
    twin.load_state_dict(state, assign=True)
    tokens = torch.tensor([[464, 2068, 7586, 21831, 18045, 625]], device=device)
    with torch.no_grad():
        torch.testing.assert_close(twin(tokens).logits, model(tokens).logits, rtol=0, atol=0)
