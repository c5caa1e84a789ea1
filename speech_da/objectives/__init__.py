"""Training objectives. They see frames and domain ids, and know nothing about speech."""

from speech_da.objective import Loss, Objective, TaskHead
from speech_da.objectives.adversarial import Adversarial
from speech_da.objectives.prior import Prior
from speech_da.objectives.reconstruction import Reconstruction
from speech_da.objectives.self_training import SelfTraining

__all__ = ["Adversarial", "Loss", "Objective", "Prior", "Reconstruction", "SelfTraining", "TaskHead"]
