"""Whether and how W&B is to be reached."""

import netrc
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

Mode = Literal["online", "offline", "disabled"]
_MODES: dict[str, Mode] = {"online": "online", "offline": "offline", "dryrun": "offline", "disabled": "disabled"}
_SHORTEST_KEY = 40


def import_wandb() -> Any:
    """It is slow to import, and reports its own errors to its makers unless told otherwise."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    return wandb


def resolve_mode(mode: str) -> Mode:
    """What `auto` means here. It only reads: `wandb.login()` would prompt, and write files."""
    wish = os.environ.get("WANDB_MODE") if mode == "auto" else mode
    if wish in _MODES:  # Spares a run without W&B the import.
        return _MODES[wish]
    settings = _users_settings()
    if "mode" in settings.model_fields_set and settings.mode in _MODES:
        return _MODES[settings.mode]
    return "online" if is_logged_in() else "offline"


def is_logged_in() -> bool:
    """Whether W&B would find a key without asking for one."""
    settings = _users_settings()
    hosts = [urlsplit(settings.base_url).netloc]
    if settings.base_url == import_wandb().Settings().base_url:
        hosts.append("api.wandb.ai")  # W&B still takes a key that was stored under its former address.
    return bool(settings.api_key or settings.identity_token_file) or any(map(_has_stored_key, hosts))


def _has_stored_key(host: str) -> bool:
    """In the file that `wandb login` writes. requests' reader drops the port, which is part of W&B's entry."""
    places = [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]
    for place in places:
        with suppress(OSError, UnicodeError, netrc.NetrcParseError):
            entry = netrc.netrc(Path(place).expanduser()).authenticators(host)
            return entry is not None and len(entry[2]) >= _SHORTEST_KEY
    return False


def _users_settings() -> Any:
    settings = import_wandb().Settings(silent=True)
    settings.update_from_system_settings()
    with suppress(ValueError):  # W&B names a bad variable when the run starts, which never stops the training.
        settings.update_from_env_vars(os.environ)
    return settings


def in_sweep() -> bool:
    """Whether `wandb agent` has started this command."""
    return bool(os.environ.get("WANDB_SWEEP_ID"))


def start_run(mode: Mode, **arguments: Any) -> Any:
    """A quiet W&B run with the round as its axis, which leaves `wandb.run` to the user."""
    wandb = import_wandb()
    settings = wandb.Settings(
        silent=True,
        console="off",
        disable_git=True,
        save_code=False,
        init_timeout=30,
        x_disable_stats=True,
        x_disable_meta=True,
        x_save_requirements=False,
    )
    resume = "allow" if mode == "online" else None
    run = wandb.init(**{"mode": mode, "resume": resume, "reinit": "create_new", "settings": settings} | arguments)
    run.define_metric("round")
    run.define_metric("*", step_metric="round")
    return run
