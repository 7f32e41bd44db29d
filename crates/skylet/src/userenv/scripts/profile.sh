# shellcheck shell=sh disable=SC1091,SC2317,SC3028,SC3044
# Read by the shell of every job and login: makes `conda activate` work where there is a conda.

if [ -n "$ALOFT_INSTALL_CONDA" ] && [ ! -e "$ALOFT_STATE/conda.partial" ] &&
  [ -f "$ALOFT_HOME/miniconda3/etc/profile.d/conda.sh" ]; then
  . "$ALOFT_HOME/miniconda3/etc/profile.d/conda.sh"
  [ -n "${CONDA_PREFIX:-}" ] || conda activate base
elif command -v conda >/dev/null 2>&1; then
  # New environments are the cluster's, even where conda is the machine owner's.
  [ -z "$ALOFT_SHARED" ] || export CONDA_ENVS_PATH="${CONDA_ENVS_PATH:-$ALOFT_HOME/.conda/envs}"
  # conda is slow to start, so its own function takes this one's place at first use.
  [ "$(command -v conda)" = conda ] || conda() {
    unset -f conda
    . "$(conda info --base)/etc/profile.d/conda.sh" && conda "$@"
  }
elif [ -z "$ALOFT_INSTALL_CONDA" ] && [ -n "${BASH-}" ] &&
  ! declare -F command_not_found_handle >/dev/null; then
  # A `conda` shim would fool the tasks that look for one before they install their own.
  command_not_found_handle() {
    echo "bash: $1: command not found" >&2
    [ "$1" != conda ] ||
      echo "aloft: set \`provision.install_conda: true\` in ~/.sky/config.yaml to give tasks conda" >&2
    return 127
  }
fi
