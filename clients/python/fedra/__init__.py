"""Federated analytics and learning from Python.

Tables, columns and matrices are lazy: they stand for data at the sites, and only write DML. A study runs that script
through the `fedra` command, and gives pandas and numpy objects. docs/reference/python.md describes it all.

    with fedra.simulate("sites") as federation:
        patients = federation.table("patients")
        fit = patients.regression("died ~ group + sex", family="binomial")
        print(fit.summary)
"""

from fedra import layers, plot
from fedra.arithmetic import Scalar
from fedra.column import Column, col
from fedra.errors import (
    CancelledError,
    Error,
    FedraWarning,
    RefusedError,
    ScriptError,
    UnavailableError,
    UsageError,
)
from fedra.federation import Federation, connect, simulate
from fedra.functions import call
from fedra.groups import GroupBy
from fedra.lazy import Lazy
from fedra.matrix import Matrix
from fedra.matrix_models import Clusters, Components, MatrixNetwork
from fedra.models import BoostedTrees, Evaluation, Model, Network, Regression, SiteEstimates
from fedra.study import Result, Study
from fedra.survival import LogRankTest, SurvivalCurves
from fedra.table import Table
from fedra.table_models import Imputations

__all__ = [
    "BoostedTrees",
    "CancelledError",
    "Clusters",
    "Column",
    "Components",
    "Error",
    "Evaluation",
    "Federation",
    "FedraWarning",
    "GroupBy",
    "Imputations",
    "Lazy",
    "LogRankTest",
    "Matrix",
    "MatrixNetwork",
    "Model",
    "Network",
    "RefusedError",
    "Regression",
    "Result",
    "Scalar",
    "ScriptError",
    "SiteEstimates",
    "Study",
    "SurvivalCurves",
    "Table",
    "UnavailableError",
    "UsageError",
    "call",
    "col",
    "connect",
    "layers",
    "plot",
    "simulate",
]
