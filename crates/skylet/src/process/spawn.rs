//! Starts a process as [`super::isolate`] and [`Mark::put_on`] would have it, but without the copy of
//! the caller that their hooks need. That copy is a third of what a supervisor spends on a run.

use std::ffi::{CString, OsStr, c_char, c_int, c_short};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;
use std::{io, iter, mem, ptr};

use rustix::process::Pid;

use super::Mark;

const FLAGS: c_short = libc::POSIX_SPAWN_SETSID
    | (libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK) as c_short;

/// Of `command`, only the program's path, the arguments, the variables that are set and the folder
/// count. `streams` become its standard input, output and error.
#[allow(unsafe_code)]
pub(crate) fn spawn_isolated(
    command: &Command,
    streams: [BorrowedFd<'_>; 3],
    mark: Mark,
) -> io::Result<Pid> {
    let text = |text: &OsStr| CString::new(text.as_bytes());
    let args = iter::once(command.get_program()).chain(command.get_args());
    let args = args.map(text).collect::<Result<Vec<_>, _>>()?;
    let vars =
        command.get_envs().filter_map(|(name, value)| Some([name, value?].join("=".as_ref())));
    let vars = vars.map(|var| text(&var)).collect::<Result<Vec<_>, _>>()?;
    let folder = text(command.get_current_dir().map_or(".".as_ref(), AsRef::as_ref))?;
    let (argv, envp, mut pid) = (pointers(&args), pointers(&vars), 0);

    // SAFETY: both structures are plain data, and are initialised before their use and destroyed
    // after it. Every text outlives the calls, and both lists end in a null pointer.
    let code = unsafe {
        let (mut actions, mut attributes) = (mem::zeroed(), mem::zeroed());
        // `sigfillset` would leave out two signals, which the new process would then ignore.
        let all_signals = mem::transmute::<[u8; 128], libc::sigset_t>([u8::MAX; 128]);
        let mut codes = vec![
            libc::posix_spawnattr_init(&mut attributes),
            libc::posix_spawnattr_setflags(&mut attributes, FLAGS),
            libc::posix_spawnattr_setsigdefault(&mut attributes, &all_signals),
            libc::posix_spawnattr_setsigmask(&mut attributes, &mem::zeroed()),
            libc::posix_spawn_file_actions_init(&mut actions),
            libc::posix_spawn_file_actions_addchdir_np(&mut actions, folder.as_ptr()),
        ];
        codes.extend((0..).zip(streams).map(|(number, stream): (c_int, _)| {
            libc::posix_spawn_file_actions_adddup2(&mut actions, stream.as_raw_fd(), number)
        }));
        let code = codes.into_iter().find(|&code| code != 0).unwrap_or_else(|| {
            mark.while_worn(|| {
                let (argv, envp) = (argv.as_ptr(), envp.as_ptr());
                libc::posix_spawn(&mut pid, args[0].as_ptr(), &actions, &attributes, argv, envp)
            })
        });
        libc::posix_spawn_file_actions_destroy(&mut actions);
        libc::posix_spawnattr_destroy(&mut attributes);
        code
    };
    Pid::from_raw(pid).filter(|_| code == 0).ok_or_else(|| io::Error::from_raw_os_error(code))
}

fn pointers(texts: &[CString]) -> Vec<*mut c_char> {
    texts.iter().map(|text| text.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
}
