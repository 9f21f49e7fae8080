"""A LoRA run's second step beside PEFT's. In the first, B is zero and A has no gradient."""

import copy

import peft
from safetensors.torch import load_file


def our_step(host, name, settings, *arguments, config="step.ini"):
    """The run has one batch, SGD and a momentum of 0.9. Returns its output after two steps, and the
    second one's loss and gradients. `first/` is the adapter that this step began with."""

    def go_on(steps):
        more = {"run.name": name, "run.duration": f"{steps}ba"}
        host.run("-c", config, *arguments, settings=settings | more)
        momentum = load_file(host.output(name).latest() / "optimizer.safetensors")
        return {key.removesuffix(".momentum_buffer"): t.double() for key, t in momentum.items()}

    output = host.output(name)
    first = go_on(1)
    (output.path / "adapter").rename(output.path / "first")
    gradients = {key: value - 0.9 * first[key] for key, value in go_on(2).items()}
    return output, (output.metric("train/loss")[2], {}, gradients)


def opened(base, adapter):
    return peft.PeftModel.from_pretrained(copy.deepcopy(base), adapter, is_trainable=True)


def with_our_names(step):
    loss, _, gradients = step
    renamed = {
        name.removeprefix("base_model.model.")
        .replace(".modules_to_save", "")
        .replace(".default", ""): t
        for name, t in gradients.items()
    }
    return loss, {}, renamed
