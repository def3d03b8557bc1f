from spdjax import report


def test_a_table_aligns_wide_letters_and_disarms_control_characters():
    text = report.table([("猫", 7), ("[red]\x1b\n", 1234)], ["label", "n"])
    assert text.splitlines() == [
        "label           n",
        "-----------  ----",
        "猫              7",
        "[red]\\x1b\\n  1234",
    ]


def test_only_paths_under_the_working_folder_are_shortened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert report.shortened(tmp_path / "a.mp4") == "a.mp4"
    assert report.shortened(f"{tmp_path}2/a.mp4") == f"{tmp_path}2/a.mp4"
