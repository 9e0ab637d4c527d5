"""The calibration options and steps that `train`, `attach` and `calibrate` share."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click

from monitor.cli import options
from monitor.common.errors import MonitorError
from monitor.datasets.class_mix import parse_mix, whole_mix
from monitor.datasets.labelled import LabelledFiles
from monitor.datasets.public.catalogue import folder_of
from monitor.sources.files import FileItem, list_images

if TYPE_CHECKING:
    import torch

    from monitor.datasets.decoded import Dataset
    from monitor.models.classifier import Classifier

data_root = click.option(
    "--data-root",
    type=options.PATH,
    envvar="MONITOR_DATA_ROOT",
    metavar="DIR",
    help="Where data sets named like mnist:train are kept.  [default: ~/.cache/monitor]",
)
calibration_options = options.together(
    data_root,
    click.option(
        "--shifts",
        type=click.Choice(["wide", "digits", "natural"]),
        default="wide",
        show_default=True,
        help="Our 28 families of shifts, or one of the papers' two recipes.",
    ),
    click.option(
        "--backgrounds", type=options.PATH, metavar="DIR", help="Photos for --shifts digits."
    ),
    click.option(
        "--group-size",
        type=click.IntRange(2, 1000),
        metavar="N",
        help="Views that an image picks its own from.  [default: 64]",
    ),
    click.option(
        "--mix",
        metavar="CLASS=SHARE,...",
        help="Production's class mix, as in defective=5%.  [default: learnt from each stream]",
    ),
    click.option("--show-estimators", is_flag=True, help="Add a table of every estimator's fit."),
    options.calibration,
)


@dataclass(frozen=True)
class Calibrating:
    """The values of `calibration_options`, and the step that calibrates and saves a bundle."""

    data_root: Path | None
    shifts: str
    backgrounds: Path | None
    group_size: int | None
    mix: str | None
    show_estimators: bool
    sets: int | None
    offline: bool
    seed: int
    device: str | None

    @classmethod
    def taken_from(cls, choices: dict[str, Any]) -> Self:
        """Pops its values from `choices` and checks them, so that a slip fails before training."""
        chosen = cls(**{each.name: choices.pop(each.name) for each in fields(cls)})
        if chosen.backgrounds and chosen.shifts != "digits":
            raise MonitorError(f"--backgrounds is for --shifts digits, not {chosen.shifts}")
        _ = chosen.photos, chosen.shares
        return chosen

    @cached_property
    def photos(self) -> list[FileItem]:
        return list_images([self.folder(self.backgrounds)]) if self.backgrounds else []

    @cached_property
    def shares(self) -> dict[str, float] | None:
        return None if self.mix is None else parse_mix(self.mix)

    def check_mix(self, files: LabelledFiles) -> None:
        """Call before training, where the class names are known that early."""
        if self.shares:
            whole_mix(self.shares, files.classes, files.labels)

    def folder(self, data: Path) -> Path:
        refusal = "--offline forbids a download" if self.offline else None
        return folder_of(data, self.data_root, refusal)

    def save(
        self, classifier: "Classifier", labelled: "Dataset", device: "torch.device", out: Path
    ) -> None:
        from monitor.bundle.bundle import save_bundle
        from monitor.calibration.calibrate import calibrate
        from monitor.calibration.gathering import gather
        from monitor.calibration.presets import Preset
        from monitor.inference.top1 import GROUP_SIZE
        from monitor.reporting.verdict import Verdict, estimator_table

        calibration_sets = gather(
            classifier,
            labelled,
            device,
            preset=Preset(self.shifts, self.photos),
            sets=self.sets,
            seed=self.seed,
            offline=self.offline,
            mix=self.shares,
        )
        calibration = calibrate(calibration_sets, self.seed, self.group_size or GROUP_SIZE)
        save_bundle(out, classifier, calibration)
        summary, architecture = calibration.summary, classifier.architecture
        click.echo(
            f"{Verdict(summary, architecture.classes)}\n\nWitness: {calibration.witness.spec}"
        )
        if self.show_estimators:
            click.echo(f"\nOn {summary.sets} synthetic sets:\n")
            click.echo(estimator_table(summary, architecture.frozen) + "\n")
        click.echo(f"Wrote {click.format_filename(out)}")
