from storage import history
from storage.database import Database
from tests.helpers import json_lines, window_result
from tests.stored.test_stored import unpack_database


def test_old_windows_read_as_unchanged_and_a_new_one_keeps_its_flag(tmp_path):
    path = unpack_database("0003", tmp_path)
    with Database(str(path)) as database, database.writing() as connection:
        stream = history.ensure_stream(connection, "z", "last")
        history.add_window(connection, stream, window_result(images_changed=True), [])
    *old, new = (each["images_changed"] for each in json_lines("export", "--db", path))
    assert (set(old), new) == ({False}, True)
