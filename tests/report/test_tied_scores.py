import fairsweep
from fairsweep.report.outside import read_outside
from fairsweep.report.study import Study


def test_a_file_that_flags_nothing_wins_no_gap(swept, own_scores, section, tmp_path):
    file = tmp_path / "theirs.csv"
    own_scores.assign(
        score=own_scores["score"].clip(upper=own_scores["score"].quantile(0.2))
    ).to_csv(file, index=False)
    study = Study([swept.results], [read_outside("Theirs", file, [swept.results])], rule="knee")
    matched = section(study, "methods")[0].frame().set_index("Method").loc["Theirs"]
    assert matched["race F_FPR"].isna().all() and (matched["AUC"] > 0).all()
    done = fairsweep.report(
        swept.name,
        scores={"Theirs": file},
        out=tmp_path / "out",
        attach=False,
        workspace=swept.workspace,
    )
    assert "tied scores" in done.page.read_text()
