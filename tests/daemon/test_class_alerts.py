"""The rules by class, in the real daemon and the commands that share its config."""

import signal

import numpy as np

from monitor.demo.digits import degraded
from tests.helpers import monitor, production_digits, wait_for, write_digits

WINDOW = 500


def test_a_new_mix_is_only_a_share_and_a_collapse_fires_both_drops(
    start_daemon, configure, incoming, receiver, tmp_path
):
    random, digits = np.random.default_rng(0), production_digits()

    def set_limit(name):
        configure(
            f"streams.s = {{ watch = 'incoming', window.size = {WINDOW} }}",
            f"alerts.class_share = {{ {name} = '25%' }}",
        )

    def feed(threes=1, severity=0):
        done = int(daemon.metric("windows_total")) * WINDOW
        odds = np.array([threes if each.label == "3" else 1 for each in digits])
        for at, index in enumerate(random.choice(len(digits), WINDOW, p=odds / odds.sum()), done):
            degraded(digits[index].image, severity, random).save(incoming / f"{at}.png")
        daemon.wait_for_scored(done + WINDOW)
        daemon.wait_for_metric("pending_notifications", 0, channel="webhook:default")
        return {rule for rule, status in dict(receiver.events()).items() if status == "firing"}

    set_limit("03")
    daemon = start_daemon("--webhook", receiver.url)
    assert feed() == set()
    assert feed(threes=6) == feed(threes=6) == {"class_share"}
    assert 'answers of "3" are' in receiver.messages[0]["text"]
    assert feed(severity=1) >= {"accuracy_drop", "recall_drop", "precision_drop"}
    (recall,) = (each for each in receiver.distinct() if each["rule"] == "recall_drop")
    assert 'recall of "' in recall["text"].splitlines()[0]
    assert any(feed() == set() for _ in range(4))

    set_limit("three")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: 'settings stay: m/s: alerts.class_share: "three" matches no' in daemon.log)


def test_an_unknown_class_stops_each_command_before_it_scores(configure, incoming, tmp_path):
    configure("streams.s.watch = 'incoming'", "alerts.classes = ['3', 'seven']")
    write_digits(incoming, 1)
    complaint = 'm/s: alerts.classes: "seven" matches no single class'
    assert f"FAIL  bundle of m: {complaint}" in monitor("check", cwd=tmp_path, check=False).stdout
    for command in (("run", "--listen", "127.0.0.1:0"), ("backfill", incoming)):
        done = monitor(*command, cwd=tmp_path, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert complaint in done.stderr.splitlines()[-1]
