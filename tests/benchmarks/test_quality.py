from benchmarks.quality import record, report
from benchmarks.quality.record import Run


def run(contestant, seed, seconds, curve):
    return Run(contestant, "trec", seed, seconds, curve, test=curve[-1][1] + 0.01, trials=9)


def test_a_record_is_read_back_and_reported_by_its_mean_curves(tmp_path):
    path = tmp_path / "record.jsonl"
    for each in (
        run("expert peer", 0, 300, [(5, 0.5), (200, 0.2)]),
        run("expert peer", 1, 300, [(9, 0.3)]),
        run("gatetune", 0, 30, [(1, 0.1)]),
        run("gatetune", 1, 30, [(2, 0.5), (12, 0.3)]),
    ):
        record.append(path, each)

    runs = record.read(path)

    assert record.mean_curve(runs[:2]) == [(9, 0.4), (200, 0.25)]
    assert report.table(runs, ["trec"]).splitlines()[2:] == [
        "| expert peer | 300 | 2 | 0.250 / 0.260 |",
        "| gatetune | 30 | 2 | 0.200 / 0.210 |",
        "| Time to the expert's final score |  |  | 12 s, against 200 s |",
    ]
