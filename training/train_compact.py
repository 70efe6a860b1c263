"""Train the U-Net and its parameter head, and distill a narrower copy. The same command resumes.

    python training/train_compact.py DATA WORK --start zb3d/model/compact.safetensors

DATA contains galaxy_builder/, gz_desi/, decals_disks/ and efigi/, as docs/model.md describes.
WORK/teacher and WORK/student each receive a three-headed network, heads.safetensors, and a model,
weights.safetensors, whose probabilities and errors calibrate.py then calibrates.
"""

import argparse
import copy
import math
from dataclasses import dataclass, replace
from pathlib import Path

import heads
import torch
from learner import Learner
from losses import compute_distillation_loss, compute_loss
from mixture import Mix, Mixture
from self_labels import label_catalog
from tqdm import tqdm

from examples import Examples
from zb3d.formats.files import atomic_path
from zb3d.model import COMPACT, UNet
from zb3d.model.prediction import choose_device


@dataclass(frozen=True)
class Plan:
    """A training schedule. Checkpoints store its ``repr``."""

    #: The total number of examples, and the number per optimizer step.
    draws: int = 1_600_000
    batch: int = 256
    learning_rate: float = 2e-3
    #: The fractions of ``draws`` at which the teacher labels the real disks.
    label_at: tuple[float, ...] = (0, 0.3, 0.6)
    mix: Mix = Mix(536, 40, 48, 56, 144, 200)  # noqa: RUF009
    student_widths: tuple[int, ...] = (24, 40, 64, 96)


PLAN = Plan()
CHECKPOINT_COUNT = 20
#: The learning rate rises for this many steps, and decays over this final fraction of the run.
WARMUP_STEPS, DECAY_FRACTION = 100, 0.6


class Run:
    """The state of a run, in which the student learns from the labels and from the teacher."""

    def __init__(self, plan: Plan, teacher: UNet, student: UNet, mixture: Mixture) -> None:
        self.plan, self.mixture, self.device = plan, mixture, mixture.generator.device
        self.teacher, self.student = Learner(teacher, self.device), Learner(student, self.device)
        self.step_count = self.labelling_count = 0
        #: The parameters of the network that last labelled the real disks.
        self.labeller_state: dict[str, torch.Tensor] | None = None
        self._components = (*self.teacher.components, *self.student.components)

    @property
    def completed_fraction(self) -> float:
        return self.step_count * self.plan.batch / self.plan.draws

    def label_disks(self, labeller_state: dict[str, torch.Tensor]) -> None:
        labeller, mixture = copy.deepcopy(self.teacher.average), self.mixture
        labeller.load_state_dict(labeller_state)
        self.labeller_state = labeller.state_dict()
        # The initial head may be poorly trained, so the first labels are only maps.
        mixture.zoo_disks, mixture.efigi = (
            label_catalog(labeller, catalog, self.plan.batch, maps_only=self.labelling_count == 1)
            for catalog in mixture.catalogs
        )

    def train_on_draw(self) -> torch.Tensor:
        """Train on one draw from the mixture, and return both losses on its last batch."""
        plan, mixture, fraction = self.plan, self.mixture, self.completed_fraction
        torch.manual_seed(mixture.generator.initial_seed() + self.step_count)  # for dropout
        if fraction >= (*plan.label_at, math.inf)[self.labelling_count]:
            self.labelling_count += 1
            self.label_disks(self.teacher.average.state_dict())
        warmup, decay = (self.step_count + 4) / WARMUP_STEPS, (1 - fraction) / DECAY_FRACTION + 0.01
        learners, examples = (self.teacher, self.student), mixture.draw_examples(plan.mix)
        for tensors in zip(*(tensor.split(plan.batch) for tensor in examples), strict=True):
            batch = Examples(*tensors)
            outputs = [heads.compute_outputs(learner.network, batch.images) for learner in learners]
            losses = torch.stack([compute_loss(*output, batch) for output in outputs])
            (losses.sum() + compute_distillation_loss(outputs[1], outputs[0])).backward()
            self.step_count += 1
            for learner in learners:
                learner.update_parameters(
                    plan.learning_rate * min(warmup, 1, decay), self.step_count
                )
        return losses.detach()

    def save_checkpoint(self, directory: Path) -> None:
        state = {
            "plan": repr(self.plan),
            "counts": (self.step_count, self.labelling_count),
            "components": [component.state_dict() for component in self._components],
            "generator": self.mixture.generator.get_state(),
            "labeller": self.labeller_state,
        }
        with atomic_path(directory / "state.pt", overwrite=True) as path, path.open("wb") as file:
            torch.save(state, file)
        self.teacher.write_weights(directory / "teacher")
        self.student.write_weights(directory / "student")

    def load_checkpoint(self, path: Path) -> None:
        state = torch.load(path, map_location=self.device, weights_only=True)
        if state["plan"] != repr(self.plan):
            raise SystemExit(f"{path} is of {state['plan']}; use another output directory")
        for component, component_state in zip(self._components, state["components"], strict=True):
            component.load_state_dict(component_state)
        self.mixture.generator.set_state(state["generator"].cpu())
        self.step_count, self.labelling_count = state["counts"]
        if state["labeller"] is not None:
            self.label_disks(state["labeller"])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--start", type=Path, help="the teacher's weights, with one head or three")
    parser.add_argument("--draws", type=int, default=PLAN.draws, help="the number of examples")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", help="by default, a GPU if available")
    args = parser.parse_args(arguments)
    # A random teacher cannot label anything.
    plan = replace(PLAN, draws=args.draws, label_at=PLAN.label_at[0 if args.start else 1 :])
    torch.manual_seed(args.seed)
    torch.backends.cudnn.benchmark = True
    generator = torch.Generator(choose_device(args.device)).manual_seed(args.seed)
    teacher, student = map(
        heads.build_multi_head_network, (args.start or COMPACT.widths, plan.student_widths)
    )
    run = Run(plan, teacher, student, Mixture(args.data, generator))
    args.work.mkdir(parents=True, exist_ok=True)
    if (args.work / "state.pt").exists():
        run.load_checkpoint(args.work / "state.pt")
    initial = run.step_count * plan.batch
    with tqdm(total=plan.draws, initial=initial, unit="draw", mininterval=10) as progress_bar:
        while run.completed_fraction < 1:
            checkpoint_index = int(run.completed_fraction * CHECKPOINT_COUNT)
            losses = run.train_on_draw()
            progress_bar.update(run.step_count * plan.batch - progress_bar.n)
            if int(run.completed_fraction * CHECKPOINT_COUNT) > checkpoint_index:
                progress_bar.set_postfix(teacher=float(losses[0]), student=float(losses[1]))
                run.save_checkpoint(args.work)


if __name__ == "__main__":
    main()
