from vlashift.cli import main


def test_the_columns_of_the_task_list_stand_apart(capsys):
    assert main(["list", "tasks"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert all(len(line.split()) == 2 for line in lines) and len({line.rindex(" ") for line in lines}) == 1
