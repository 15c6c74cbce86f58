"""The one training loop, for every architecture: the transformers Trainer."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_pt_utils import LengthGroupedSampler

from jinyi_training.architectures.base import Example, Trainable
from jinyi_training.options import Schedule

_STEPS_BETWEEN_CHECKPOINTS = 500


def _fast_bf16() -> bool:
    """Whether the device computes bf16 natively; emulated, it is slower than fp32."""
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


class _Sampler(LengthGroupedSampler):
    """Batches of like length, in an order that a resumed run finds again."""

    def __init__(self, batch_size: int, lengths: list[int], seed: int) -> None:
        super().__init__(batch_size, lengths=lengths)
        self._seed = seed
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        self.generator = torch.Generator().manual_seed(self._seed << 20 | epoch)


class _SaveOften(TrainerCallback):
    """Checkpoints within a long epoch, only to resume from."""

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_save |= state.global_step % _STEPS_BETWEEN_CHECKPOINTS == 0


class _Trainer(Trainer):
    lengths: list[int]
    dev_figure: Callable[[], float]

    def _get_train_sampler(self, *_: Any, **__: Any) -> Any:
        return _Sampler(self.args.train_batch_size, self.lengths, self.args.seed)

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        with self.accelerator.autocast():
            metrics = {"eval_figure": self.dev_figure()}
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(
            self.args, self.state, self.control, metrics
        )
        # The next batch is collated before the Trainer switches back.
        self.model_wrapped.train()
        return metrics


def fit(
    network: Trainable[Example],
    examples: Sequence[Example],
    dev_figure: Callable[[], float],
    schedule: Schedule,
    checkpoints: Path,
    seed: int,
) -> None:
    """Train, from the last checkpoint if there is one, and keep the best weights.

    `dev_figure` measures the network as it stands; higher is better.
    """
    epoch = math.ceil(len(examples) / schedule.batch_size)
    steps = math.ceil(epoch * schedule.epochs)
    interval = min(steps, schedule.eval_steps or epoch)
    arguments = TrainingArguments(
        output_dir=str(checkpoints),
        per_device_train_batch_size=schedule.batch_size,
        max_steps=steps,
        eval_strategy="steps",
        eval_steps=interval,
        save_steps=interval,
        save_total_limit=2,
        logging_steps=max(1, interval // 4),
        load_best_model_at_end=True,
        metric_for_best_model="figure",
        greater_is_better=True,
        bf16=_fast_bf16(),
        use_cpu=not torch.cuda.is_available(),
        seed=seed,
        report_to="none",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        disable_tqdm=False,
    )

    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            groups[network.rate_factor(name)].append(parameter)
    network.to(arguments.device).train()
    # Tiny gradients otherwise become denormal numbers, which a CPU handles very slowly.
    torch.set_flush_denormal(True)
    optimizer = torch.optim.Adam(
        [{"params": group, "lr": schedule.learning_rate * f} for f, group in groups.items()],
        fused=True,
    )
    warmup = max(1.0, steps * schedule.warmup)
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda step: min((step + 1) / warmup, 1 - (1 - schedule.final_rate) * step / steps),
    )
    data: Any = examples
    trainer = _Trainer(
        network,
        arguments,
        data_collator=network.collate,
        train_dataset=data,
        eval_dataset=data,  # Required, but `evaluate` calls dev_figure instead.
        callbacks=[EarlyStoppingCallback(schedule.patience), _SaveOften()],
        optimizers=(optimizer, rates),
    )
    trainer.lengths = [network.length(example) for example in examples]
    trainer.dev_figure = dev_figure
    # The state file is written last, so a checkpoint that has one is whole.
    whole = [state.parent for state in checkpoints.glob("checkpoint-*/trainer_state.json")]
    last = max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)
    trainer.train(resume_from_checkpoint=str(last) if last else None)
    trainer.accelerator.unwrap_model(network, keep_fp32_wrapper=False)
    network.cpu().eval()
