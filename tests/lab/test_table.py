import pytest

from vfefl.errors import InputError
from vfefl.lab import load_data, simulate
from vfefl.lab.data import table

ROWS = [
    f"{30 + row},{1000 + row * 2.5},{('north', 'south')[row % 3 == 0]},{('no', 'yes')[row % 2]}"
    for row in range(20)
]
CLEAN = "\n".join(["age,income,region,outcome", *ROWS]) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(text, label="outcome", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_data(path, label=label, **options)

    return read


def test_numbers_words_and_classes(read):
    data = read(CLEAN)
    assert data.feature_names == ("age", "income", "region=north", "region=south")
    assert data.class_names == ("no", "yes")
    rows = sorted(
        (*inputs.tolist(), int(label))
        for part in (data.train, data.test)
        for inputs, label in zip(*part, strict=True)
    )
    assert rows[:2] == [(30, 1000, 0, 1, 0), (31, 1002.5, 1, 0, 1)]
    assert (data.train.size, data.test.size) == (16, 4)


SAVED_OTHERWISE = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands marks": CLEAN.replace(",", "\t").replace("\t10", "\t1,0"),
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals and spaces": CLEAN.upper().replace(",", " , "),
    "mixed case": CLEAN.replace("yes", "Yes", 3).replace("north", "NORTH", 2),
    "title and empty rows": "Outcome\nExport, first quarter\n\n" + CLEAN.replace("\n", "\n,,,\n"),
    "row index": "".join(f"{at or ''},{line}\n" for at, line in enumerate(CLEAN.split())),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "repeated header": CLEAN + CLEAN.split()[0],
    "columns reversed": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.split()),
}


@pytest.mark.parametrize("form", SAVED_OTHERWISE)
def test_the_way_a_table_was_saved_changes_nothing(read, form):
    assert read(SAVED_OTHERWISE[form]).fingerprint == read(CLEAN).fingerprint


def test_a_gap_takes_the_median(read):
    data = read(CLEAN.replace("\n30,", "\nNA,"))
    ages = sorted([*data.train.inputs[:, 0].tolist(), *data.test.inputs[:, 0].tolist()])
    assert (ages[0], ages[-1], len(ages)) == (31, 49, 20)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header has the column 'outcome'"),
        (CLEAN.replace("outcome", "result"), "seem to be: age, income, region, result"),
        (CLEAN.split()[0], "no rows"),
        (CLEAN.replace("region", "Age"), "'age' appears twice"),
        (CLEAN.replace("\n31,", "\n3l,"), "line 3, column 'age': '3l' is not a number"),
        (CLEAN.replace("\n31,", "\n1e99,"), "line 3.*too large"),
        (CLEAN.replace("1002.5", "1002,5"), "line 3 has 5 cells"),
        (CLEAN + "790,20475,,\n", "line 22.*every row needs one"),
        (CLEAN + "790,20475,,Total\n", "line 22.*only row of its class"),
        (CLEAN.replace("yes", "no"), "2 to 100 classes, not 1"),
        ("size;outcome\n" + "1.234;a\n2.500;b\n" * 5, "decimal or a thousands mark"),
        (CLEAN.replace("north", "nörd").encode("cp1252"), "not UTF-8"),
    ],
)
def test_an_unusable_table_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=f"table.csv: .*{cause}"):
        read(text)


def test_a_column_of_names_must_be_ignored(read):
    named = "".join(f"id{at or ''},{line}\n" for at, line in enumerate(CLEAN.split()))
    with pytest.raises(InputError, match=r"column 'id'.*--ignore"):
        read(named)
    assert read(named, ignore=["ID"]).fingerprint == read(CLEAN).fingerprint


def test_a_file_past_the_limit_is_refused(read):
    with pytest.raises(InputError, match="over 50 MB"):
        read(b"0" * (table.MAX_BYTES + 1))


def test_a_table_trains_under_attack(read):
    cancer = load_data("breast-cancer")
    lines = [",".join([*cancer.feature_names, "outcome"])]
    for inputs, label in zip(*cancer.train, strict=True):
        lines.append(",".join([*map(str, inputs.tolist()), cancer.class_names[label]]))
    run, _ = simulate(read("\n".join(lines)), plaintext=True, rounds=3)
    assert run.accuracy > 0.9 > run.fedavg_accuracy
