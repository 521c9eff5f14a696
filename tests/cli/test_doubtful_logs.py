"""Input that could give a wrong number gets the right one, a warning or a refusal."""

import pytest

from tests.cli.running import report, run, values
from tests.sources.reading import saved

DAILY = ("--every", "1d", "--metrics", "recall")
PREDICTIONS = "id,timestamp,score,country\n1,2025-01-01,0.9,DE\n2,2025-01-02,0.8,FR\n"


@pytest.mark.parametrize(
    ("last", "accuracy"), [("average,poor", 1 / 2), ("Total,3", 2 / 3), ("Average,", 2 / 3)]
)
def test_a_last_row_of_the_class_average_is_no_row_of_totals(tmp_path, last, accuracy):
    log = saved(tmp_path, f"label,prediction\ngood,good\naverage,average\npoor,good\n{last}\n")
    assert values(log)["accuracy"] == accuracy


def test_a_row_of_totals_has_no_say_in_the_choice_of_metrics(tmp_path):
    text = "country,label,score\nDE,1,0.9\nDE,0,0.6\nFR,1,0.4\n"
    assert values(saved(tmp_path, text + "Total,2,1.9\n")) == values(saved(tmp_path, text))


def test_a_header_from_numpy(tmp_path):
    log = saved(tmp_path, "# label,score\n1.0e+00,9.0e-01\n0.0e+00,2.0e-01\n1.0e+00,1.0e-01\n")
    assert values(log)["roc_auc"] == 0.5


@pytest.mark.parametrize("time", ["202501021305", "20250102T1305Z", "20250102130559"])
def test_compact_times_are_no_epoch_numbers(tmp_path, time):
    as_json = time if time.isdigit() else f'"{time}"'
    for text in (
        f"timestamp,label,score\n{time},1,0.9\n",
        f'{{"timestamp": {as_json}, "label": 1, "score": 0.9}}\n',
    ):
        assert report(saved(tmp_path, text), "--every", "1m")[0]["start"] == "2025-01-02T13:05:00Z"


def test_a_compact_date_as_a_bound(tmp_path):
    log = saved(tmp_path, "timestamp,label,score\n20250101,1,0.9\n20250102,1,0.1\n")
    assert [row["value"] for row in report(log, *DAILY, "--since", "20250102")] == [0]
    assert [row["value"] for row in report(log, *DAILY, "--until", "20250102")] == [1]


def test_a_replay_needs_the_times_of_predictions(tmp_path):
    log = saved(tmp_path, "label,score,known\n1,0.9,2025-01-01\n")
    result = run("report", log, "--label-time", "known", "--label-wait", "1h")
    assert result.code == 2
    assert "no column 'timestamp'" in result.err


def test_negatives_that_are_still_waiting_get_a_warning(tmp_path):
    labels = saved(tmp_path, "id,label\n1,1\n", "labels.csv")
    flags = (saved(tmp_path, PREDICTIONS), "--labels", labels, "--missing-label", "negative")
    assert "overstate precision" in run("report", *flags, "--label-wait", "3d").err
    assert run("report", *flags).err == ""


def test_only_a_file_of_labels_may_lack_a_slice_column(tmp_path):
    log, flags = saved(tmp_path, PREDICTIONS), ("--by", "country", "--label-wait", "3d")
    assert report(log, saved(tmp_path, "id,label\n1,1\n", "labels.csv"), *flags)[0]["n"] == 1
    other = saved(tmp_path, PREDICTIONS.replace("country", "land"), "other.csv")
    assert "other.csv has no column 'country'" in run("report", log, other, *flags).err


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("label,prediction\nspam,1\nham,0\n", (), "Spell the classes alike"),
        ("label,prediction\nspam,1\nham,0\n", ("--pos-label", "spam"), "Spell the classes alike"),
        (
            "label,score\n1,0.9\nyes,0.8\n0,0.1\n",
            ("--pos-label", "1"),
            "'yes', which counts as neg",
        ),
    ],
)
def test_classes_spelt_in_two_ways_get_a_warning(tmp_path, text, flags, words):
    assert words in run("report", saved(tmp_path, text), *flags).err


def test_a_last_row_whose_slice_sounds_like_totals(tmp_path):
    start = "rating,timestamp,label,score\ngood,2025-01-01,1,0.9\n"
    assert values(saved(tmp_path, start + "average,2025-01-01,1,0.1\n"))["recall"] == 0.5
    assert values(saved(tmp_path, start + "Total,2025-01-01,1,0.1\n"), *DAILY)["recall"] == 0.5
    assert values(saved(tmp_path, start + "Total,,1,0.1\n"), *DAILY)["recall"] == 1


def test_a_growing_log_cut_inside_a_value_of_several_lines(tmp_path):
    text = 'note,label,score\nx,1,0.9\n"two\nlines",1,0.1\n'
    flags = ("--store", tmp_path / "a.db", "--metrics", "recall")
    assert values(saved(tmp_path, text[: text.index("nes")]), *flags) == {"recall": 1}
    assert values(saved(tmp_path, text), *flags) == {"recall": 0.5}


@pytest.mark.parametrize("bound", ["202501", "2025"])
def test_a_month_or_a_year_is_no_number_of_seconds(tmp_path, bound):
    log = saved(tmp_path, f"timestamp,label,score\n{bound},1,0.9\n")
    assert f"line 2, column 'timestamp': '{bound}' is no epoch" in run("report", log, *DAILY).err
    log = saved(tmp_path, "timestamp,label,score\n2024-01-01,1,0.9\n")
    assert f"--since '{bound}' is no epoch" in run("report", log, *DAILY, "--since", bound).err


@pytest.mark.parametrize("buckets", [(), ("--every", "1d")])
@pytest.mark.parametrize("rows", ["", "2025-01-01,,0.1,0.2\n", "2025-01-01,1,high,low\n"])
def test_a_log_with_nothing_to_compare_is_refused(tmp_path, rows, buckets):
    log = saved(tmp_path, "timestamp,label,a,b\n" + rows)
    result = run("compare", log, "--score", "a", "--score", "b", "--on-error", "skip", *buckets)
    assert (result.code, result.out) == (2, "")
    assert "log.csv has no prediction with a label" in result.err


def test_an_empty_log_passes_no_check(tmp_path):
    result = run("check", saved(tmp_path, "timestamp,label,score\n"), *DAILY)
    assert result.code == 2
    assert "log.csv has no predictions" in result.err
