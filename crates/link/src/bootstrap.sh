# Installs the agent if it is absent. Needs only POSIX sh and what busybox has.
# The caller defines aloft_dir and aloft_choose, and appends the line that runs the agent.
# shellcheck shell=sh disable=SC2154

aloft_say() { printf '\naloft-bootstrap %s\n' "$*"; }
aloft_fail() { aloft_say "$@"; exit 1; }
# A power cut just after it got its name can leave an empty file.
aloft_is_stored() { [ -x "$aloft_agent" ] && [ -s "$aloft_agent" ]; }

# A subshell, so that the agent inherits neither the umask nor the traps.
aloft_install() (
  umask 077
  mkdir -p "$aloft_dir" || aloft_fail cannot-store
  find "$aloft_dir/" -name '.push.*' -mmin +60 -exec rm -f {} + 2>/dev/null
  part=$(mktemp "$aloft_dir/.push.XXXXXX") || aloft_fail cannot-store
  trap 'rm -f "$part"' EXIT
  trap 'exit 1' HUP INT PIPE TERM
  aloft_say send "$aloft_hash"
  # head may read ahead, but nothing follows the binary until we say so.
  head -c "$aloft_size" >"$part" || aloft_fail cannot-store
  [ $(($(wc -c <"$part"))) = "$aloft_size" ] || aloft_fail damaged
  chmod 700 "$part" || aloft_fail cannot-store
  hash=$("$part" hash </dev/null) || aloft_fail cannot-execute
  [ "$hash" = "$aloft_hash" ] || aloft_fail damaged
  # Another session may have stored it meanwhile, and be running it. A link never replaces a file.
  ln "$part" "$aloft_agent" 2>/dev/null || aloft_is_stored ||
    mv -f "$part" "$aloft_agent" || aloft_fail cannot-store
)

aloft_platform=$(uname -sm) || exit 1
aloft_choose "$aloft_platform" || aloft_fail unsupported "$aloft_platform"
aloft_agent=$aloft_dir/skylet-$aloft_hash
aloft_is_stored || aloft_install || exit 1
aloft_say ready
