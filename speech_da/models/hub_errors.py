"""Why the Hugging Face hub did not hand over a model, and what the user can do about it."""

from collections.abc import Iterator

import huggingface_hub
from huggingface_hub import constants, errors

from speech_da.checkpoint import is_on_hub, split_name
from speech_da.errors import InputError, is_full_disk

_LOG_IN = "run `hf auth login` or set HF_TOKEN"
_OR_FOLDER = "or name a folder that holds the model"


def raise_hub_problem(name: str, error: Exception) -> None:
    """Returns if the hub is not to blame for `error`, which came from opening the model `name`."""
    if not is_on_hub(name):
        return
    # transformers reports weights that it was refused, or could not fetch, as absent. So the hub is asked again.
    if problem := _problem(name, error) or (isinstance(error, OSError | TypeError) and _problem_with_weights(name)):
        raise InputError(f"{name}: {problem}") from None


def _problem_with_weights(name: str) -> str | None:
    place, revision, _ = split_name(name)
    try:
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(place, "model.safetensors", revision=revision))
    except Exception as error:  # the hub and its HTTP library share no error class
        return _problem(name, error)
    return None


def _problem(name: str, error: Exception) -> str | None:
    causes = list(_causes(error))
    if is_full_disk(error) or any(isinstance(cause, PermissionError) for cause in causes):
        return (
            f"cannot be saved in the hub's cache, {constants.HF_HUB_CACHE}, which is full or read-only. "
            "Make room there, or set HF_HOME to another folder."
        )
    if answers := [cause for cause in causes if isinstance(cause, errors.HfHubHTTPError)]:
        return _refusal(name, answers[0])
    if not any(map(_is_unanswered, causes)):
        return None
    absent = "is no run folder or checkpoint, and is not whole in this machine's cache"
    if constants.HF_HUB_OFFLINE:
        return f"{absent}. HF_HUB_OFFLINE forbids asking the hub: unset it for one run, {_OR_FOLDER}."
    return f"{absent}. The hub at {constants.ENDPOINT} cannot be reached: check the network or proxy, {_OR_FOLDER}."


def _refusal(name: str, answer: errors.HfHubHTTPError) -> str | None:
    place, revision, _ = split_name(name)
    page, status = f"{constants.ENDPOINT}/{place}", answer.response.status_code
    if isinstance(answer, errors.GatedRepoError):
        return f"is gated on the hub. Accept its terms at {page}, then {_LOG_IN}, as the account that was given access."
    if isinstance(answer, errors.RevisionNotFoundError):
        return f"the hub has no revision {revision} of it. Choose a branch, tag or commit from {page}."
    if isinstance(answer, errors.DisabledRepoError):
        return "has been disabled on the hub. Name another model."
    if isinstance(answer, errors.RepositoryNotFoundError):
        return (
            "is no run folder or checkpoint, and the hub shows no model of that name. "
            f"Check the spelling. If the model is private, {_LOG_IN}."
        )
    if status == 429:
        return f"the hub is limiting requests (HTTP 429). Try again in a few minutes. For a higher limit, {_LOG_IN}."
    if status >= 500:
        return f"the hub is busy or down (HTTP {status}). Try again later, {_OR_FOLDER}."
    if status in (401, 403):
        return f"the hub refused access (HTTP {status}). With a current token that may read this model, {_LOG_IN}."
    return None


def _is_unanswered(error: BaseException) -> bool:
    """The hub's releases use different HTTP libraries, whose errors share only a name."""
    is_transport = any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
    return is_transport or isinstance(error, errors.LocalEntryNotFoundError | errors.OfflineModeIsEnabled)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
