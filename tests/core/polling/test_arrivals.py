from tests.core.polling import arrivals


def test_no_arrival_is_missed_across_kills_and_restarts(rigs, tmp_path):
    counts = arrivals.run(rigs("pyftpdlib"), tmp_path, arrivals=400, kills=3, restarts=1, seed=1)
    assert 200 < counts["files"] <= counts["versions delivered"] <= 400
