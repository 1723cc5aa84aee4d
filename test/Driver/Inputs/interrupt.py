"""Interrupts an ncd-opt that waits to write into a pipe that nobody reads."""

import signal
import subprocess

# A shell ignores the signal in what it starts in the background.
signal.signal(signal.SIGINT, signal.default_int_handler)
pipe = subprocess.PIPE
run = subprocess.Popen(["ncd-opt"], stdin=pipe, stdout=pipe, stderr=pipe)
run.stdin.write(b'module attributes {ncd.long = "' + b"a" * 2**21 + b'"} {}')
run.stdin.close()
assert run.stderr.readline() == b"note: still running passes after 10 s\n"
run.send_signal(signal.SIGINT)
assert run.wait(timeout=30) == -signal.SIGINT
assert run.stderr.read() == b""
