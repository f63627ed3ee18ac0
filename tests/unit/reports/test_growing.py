import json

from runtime.commands.bug_report import BugReport

from dlstrata.reports.growing import GrowingReport

ROW = {"mode": "theano-gpu", "name": "exp", "status": "failed", "reason": "no /home/ann/x with hunter22"}


def test_the_host_rebuilds_the_images_report_at_every_line(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    monkeypatch.setenv("db_password", "hunter22")
    inner, outer = tmp_path / "inner.json", GrowingReport(tmp_path / "outer.json", 1, False)

    def both():
        assert all(outer.take(line) for line in capsys.readouterr().err.splitlines())
        assert json.loads(inner.read_text()) == json.loads(outer.path.read_text())
        return json.loads(inner.read_text())

    report = BugReport(str(inner), True, {"stack": "one"})
    assert (both()["ok"], both()["results"]) == (False, [])
    report.add({**ROW, "loaded": ["libcudnn.so.8"]})
    assert (both()["loaded"], both()["results"]) == (
        ["libcudnn.so.8"],
        [{**ROW, "reason": "no ~/x with ***"}],
    )
    assert not outer.take('dlstrata report: {"ok": true, "resu')
    assert not outer.take("theano-gpu exp: failed")
    report.update({"ok": True}, [])
    assert both()["ok"]


def test_several_reports_are_ok_only_once_all_are_there(tmp_path):
    file = GrowingReport(tmp_path / "all.json", 2, True)
    for is_last in (False, True):
        file.take('dlstrata report: {"schema": 1, "ok": true, "results": []}')
        whole = json.loads(file.path.read_text())
        assert (whole["ok"], len(whole["reports"])) == (is_last, 1 + is_last)
