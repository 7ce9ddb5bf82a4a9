"""Where a project keeps its state. A command asks before it has imported anything else."""

import os


def state_folder_of(config_folder: str) -> str:
    return os.environ.get("RUNNER_STATE_DIR") or os.path.join(config_folder, ".runner")
