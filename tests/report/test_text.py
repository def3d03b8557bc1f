from spdjax.report.text import shortened, table


def test_a_table_aligns_wide_letters_and_disarms_control_characters():
    text = table([("猫", 7), ("[red]\x1b\n", 1234)], ["label", "n"])
    assert text.splitlines() == [
        "label           n",
        "-----------  ----",
        "猫              7",
        "[red]\\x1b\\n  1234",
    ]


def test_only_paths_under_the_working_folder_are_shortened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert shortened(tmp_path / "a.mp4") == "a.mp4"
    assert shortened(f"{tmp_path}2/a.mp4") == f"{tmp_path}2/a.mp4"
