import pytest

from monitor.sources.live.pacing import SHARE_OF_A_CORE, ScanBudget


class Folder:
    def __init__(self, cost):
        self.cost = cost


def periods(budget, folders):
    """Once each has been scanned."""
    for each in folders:
        budget.period(each, each.cost, 10)
    return [budget.period(each, each.cost, 10) for each in folders]


@pytest.mark.parametrize("costs", [[8], [0.04] * 200, [0.001, 0.05, 0.5, 5]])
def test_large_folders_share_one_budget_however_the_files_are_split(costs):
    found = periods(ScanBudget(), [Folder(cost) for cost in costs])
    used = sum(cost / period for cost, period in zip(costs, found, strict=True))
    assert used == pytest.approx(SHARE_OF_A_CORE)


def test_a_small_folder_keeps_its_period_beside_a_huge_one():
    assert periods(ScanBudget(), [Folder(0.001), Folder(100)])[0] == 10


def test_a_folder_that_is_closed_gives_its_share_back():
    budget, folders = ScanBudget(), [Folder(1), Folder(1)]
    shared = periods(budget, folders)[0]
    budget.leave(folders[1])
    assert periods(budget, folders[:1]) == [pytest.approx(shared / 2)]


def test_a_thousand_cheap_folders_keep_to_the_budget():
    budget, folders = ScanBudget(), [Folder(0.0003) for _ in range(1000)]
    periods(budget, folders)
    used = sum(0.0003 / period for period in periods(budget, folders))
    assert used == pytest.approx(SHARE_OF_A_CORE)
