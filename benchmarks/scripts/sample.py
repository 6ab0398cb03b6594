"""sample.py FILE ARGUMENTS...: runs loadonce on one core, and writes its CPU seconds by step to FILE.

Python handles a signal when the native call in hand returns, so the time since the last sample belongs to the frame
that made the call. Threads that native libraries start count as "Other".
"""

import json
import os
import re
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

START_UP, OTHER = "Start-up", "Other"
# A sample goes to the innermost frame whose `module:function` fits one of these, the last that fits.
PLACES = {
    OTHER: r"engine/|sources/",
    START_UP: r"__main__|cli/|config/loading",
    "Inflating": r"formats/decoders",
    "Parsing": r"formats/(?!decoders)",
    "Typing, checks": r"columns/|formats/csv/(quotes|doubts|misfits|notes|stacked|subtotals|swallowed|tally)",
    "Filters, merging": r"filters/|changes/|engine/merging/|targets/sql",
    "Manifest, commit": r"manifest/|engine/ledger/|targets/(?!sql)",
    "Writing": r"storage/(parquet|statistics)|.*/partitions|targets/(files/|lines|texts|delta/rewriting)"
    r"|.*:upload|cli/rows",
}
ORDER = [START_UP, "Inflating", "Parsing", "Typing, checks", "Filters, merging", "Writing", "Manifest, commit", OTHER]
INTERVAL = 0.001


@cache
def step_of(filename, function):
    _, is_ours, place = f"{filename}:{function}".rpartition("/loadonce/")
    return next((step for step in reversed(PLACES) if is_ours and re.match(PLACES[step], place)), None)


def step_at(frame):
    step = None
    while frame:
        filename, function = frame.f_code.co_filename, frame.f_code.co_name
        step = START_UP if filename == "<frozen importlib._bootstrap>" else step or step_of(filename, function)
        frame = frame.f_back
    return step


def sample(_, interrupted):
    frames = sys._current_frames() | {threading.get_ident(): interrupted}
    main_step = step_at(interrupted) or OTHER
    for thread in threading.enumerate():
        # Linux's CPU clock of that thread. Unlike pthread_getcpuclockid, it is safe if the thread has just ended.
        with suppress(OSError, TypeError):
            now = time.clock_gettime(~thread.native_id << 3 | 6)
            before, clocks[thread] = clocks.get(thread, 0), now
            # A thread that is idle again has worked for the main one.
            seconds[step_at(frames.get(thread.ident)) or main_step] += now - before
    signal.setitimer(signal.ITIMER_REAL, INTERVAL)


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    path = Path(sys.argv.pop(1))
    from loadonce.__main__ import main

    clocks = {threading.main_thread(): time.thread_time()}
    seconds = dict.fromkeys(ORDER, 0) | {START_UP: time.thread_time()}
    signal.signal(signal.SIGALRM, sample)
    signal.setitimer(signal.ITIMER_REAL, INTERVAL)
    try:
        main()
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        seconds[OTHER] += time.process_time() - sum(seconds.values())
        path.write_text(json.dumps({step: round(value, 4) for step, value in seconds.items()}))
