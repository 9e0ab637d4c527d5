"""Makes a database with a long history, for timing queries and scrapes."""

from pathlib import Path

from sqlalchemy import insert, select

from alerts.rules import Observation
from benchmarks.interfaces.bench import Bench
from monitor.config.alert_rules import policy_for
from monitor.config.settings import StreamSettings, WindowSettings
from monitor.sources.files import list_images
from monitor.windows.windower import split_into_windows
from storage import alerting, history
from storage.database import Database
from storage.tables import windows


def stream_names(bench: Bench) -> list[str]:
    return [f"camera-{number}" for number in range(bench.sizes.streams)]


def long_history(bench: Bench) -> Path:
    """Returns a database in which every stream repeats one real window. It is written once."""
    if (path := bench.work / "history.db").exists():
        return path
    measured = bench.scorer.measure(list_images([bench.sample]))
    first, *_ = split_into_windows(measured, WindowSettings())
    result = bench.scorer.score(first).result
    states = policy_for(StreamSettings()).advance({}, Observation(result), result.scored_at)
    names, columns = stream_names(bench), [each for each in windows.c if each.name != "id"]
    with Database(str(path)) as database, database.writing() as connection:
        for name in names:
            stream = history.ensure_stream(connection, "m", name)
            history.add_window(connection, stream, result, [])
            alerting.save_states(connection, stream, states)
        stored = len(names)
        while (more := min(stored, bench.sizes.windows - stored)) > 0:
            connection.execute(insert(windows).from_select(columns, select(*columns).limit(more)))
            stored += more
    return path
