"""The language models of transformers, with random weights, and with PEFT's adapters."""

from typing import Any

from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM
from workloads import LORA_ALPHA, LORA_RANK, Workload


class LanguageModel(nn.Module):
    def __init__(self, workload: Workload, vocabulary: int) -> None:
        super().__init__()
        keys: dict[str, Any] = {"vocab_size": vocabulary, "use_cache": False, **workload.config}
        config = AutoConfig.for_model(workload.model, **keys)
        self.model = AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")  # type: ignore[no-untyped-call]
        if workload.lora:
            import peft

            layers = list(workload.lora)
            lora = peft.LoraConfig(r=LORA_RANK, lora_alpha=LORA_ALPHA, target_modules=layers)
            self.model = peft.get_peft_model(self.model, lora)
        self.train()

    def forward(self, ids: Tensor) -> Tensor:
        """[batch * positions, vocabulary], as transformers' own loss takes them."""
        scores: Tensor = self.model(input_ids=ids).logits
        return scores.flatten(0, 1)
