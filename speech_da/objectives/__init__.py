"""Training objectives. They see frames and domain ids, and know nothing about speech."""

from typing import TYPE_CHECKING

import lazy_loader

from speech_da.objective import Loss, Objective, TaskHead
from speech_da.objectives.adversarial import Adversarial
from speech_da.objectives.prior import Prior
from speech_da.objectives.reconstruction import Reconstruction
from speech_da.objectives.self_training import SelfTraining

if TYPE_CHECKING:
    from speech_da.objectives.ladder import Ladder

__getattr__ = lazy_loader.attach(__name__, submod_attrs={"ladder": ["Ladder"]})[0]  # speech has no use for it
__all__ = ["Adversarial", "Ladder", "Loss", "Objective", "Prior", "Reconstruction", "SelfTraining", "TaskHead"]
