"""Tables with default options, beside the peers. Row `i` is a test row when `i % 5 == 4`."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest
from sklearn.impute import KNNImputer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import nice_tf
from benchmarks.harness import get_data_directory, print_table, run_isolated, run_peer

_DEPENDENT_COLUMNS = {
    "adult-train.csv.gz": [["education", "education.num"]],
    "titanic.csv": [
        ["survived", "alive"],
        ["pclass", "class"],
        ["embarked", "embark_town"],
        ["sex", "who", "adult_male"],
    ],
    "taxis.csv": [["pickup_zone", "pickup_borough"], ["dropoff_zone", "dropoff_borough"]],
}


def read_table(name, **options):
    return pd.read_csv(get_data_directory() / "tables" / name, skipinitialspace=True, **options)


def split_rows(rows):
    is_test = np.arange(len(rows)) % 5 == 4
    return rows[~is_test], rows[is_test]


def _compute_rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


def _format_alert_rate(quantiles):
    return f"{np.mean(quantiles < 0.01):.2%} of {len(quantiles):,}"


def _compute_detection_auc(real, sampled):
    both = pd.concat([real, sampled], ignore_index=True)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    classifier, is_real = HistGradientBoostingClassifier(random_state=0), both.index < len(real)
    return cross_val_score(classifier, both, is_real, cv=folds, scoring="roc_auc").mean()


def _is_in(rows, reference):
    return pd.MultiIndex.from_frame(rows).isin(pd.MultiIndex.from_frame(reference))


def _format_contradiction_rate(name, real, sampled):
    """Count the samples with a combination of dependent columns that no real row has."""
    groups = _DEPENDENT_COLUMNS[name]
    is_possible = np.all([_is_in(sampled[group], real[group]) for group in groups], axis=0)
    if name == "titanic.csv":
        is_possible &= (sampled["sibsp"] + sampled["parch"] == 0) == sampled["alone"]
    return f"{1 - is_possible.mean():.1%}"


def measure_adult():
    train, test = read_table("adult-train.csv.gz"), read_table("adult-test.csv.gz")
    flow = nice_tf.fit(train, quiet=True)
    sampled = flow.sample(len(test))
    aucs = [f"{_compute_detection_auc(test, rows):.3f}" for rows in (train, sampled)]
    copies = [f"{_is_in(rows, train).mean():.2%}" for rows in (test, sampled)]
    contradictions = _format_contradiction_rate("adult-train.csv.gz", train, sampled)
    return [
        ("Adult, detection AUC", f"{aucs[0]} (the training rows)", aucs[1]),
        ("Adult, copies of a training row", f"{copies[0]} (the test rows)", copies[1]),
        ("Adult, contradictory samples", "", contradictions),
        (
            "Adult, test rows under quantile 0.01",
            "",
            _format_alert_rate(flow.score(test)["quantile"]),
        ),
    ]


def measure_contradictions(name):
    real = read_table(name)
    sampled = nice_tf.fit(real, quiet=True).sample(10_000)
    return [(f"{name}, contradictory samples", "", _format_contradiction_rate(name, real, sampled))]


def measure_next_week():
    trips = read_table("taxis.csv", parse_dates=["pickup", "dropoff"])
    flow = nice_tf.fit(trips[trips["pickup"] < "2019-03-22"], quiet=True)
    scores = flow.score(trips[trips["pickup"].between("2019-03-22", "2019-03-29")])
    alerts = scores[scores["quantile"] < 0.01]
    return [
        (
            "taxis.csv, the next week under quantile 0.01",
            "",
            _format_alert_rate(scores["quantile"]),
        ),
        (
            "Of those alerts, with an unseen category",
            "",
            f"{np.sum(~alerts['valid'])} of {len(alerts)}",
        ),
    ]


def _split_magic():
    return split_rows(read_table("magic.csv").iloc[:, :10].to_numpy())


def measure_magic():
    train, test = _split_magic()
    flow = nice_tf.fit(train, quiet=True)
    metrics = flow.evaluate(test)
    _, peer_nats = run_peer("zuko_peer.measure_learning_curve", train, test)[-1]

    is_hidden = np.random.default_rng(0).random(test.shape) < 0.2
    incomplete, scaler = np.where(is_hidden, np.nan, test), StandardScaler().fit(train)
    fills = (
        KNNImputer().fit(scaler.transform(train)).transform(scaler.transform(incomplete)),
        scaler.transform(flow.impute(incomplete)),
    )
    errors = [_compute_rmse((fill - scaler.transform(test))[is_hidden]) for fill in fills]
    return [
        (
            "MAGIC, test nats a row",
            f"{peer_nats:.2f} (zuko)",
            f"{metrics['log_prob']:.2f} +/- {metrics['standard_error']:.2f}",
        ),
        (
            "MAGIC, 20% of cells hidden, standardized RMSE",
            f"{errors[0]:.3f} (`KNNImputer`)",
            f"{errors[1]:.3f}",
        ),
        (
            "MAGIC, test rows under quantile 0.01",
            "",
            _format_alert_rate(flow.score(test)["quantile"]),
        ),
    ]


def measure_housing():
    train, test = split_rows(read_table("housing.csv"))
    flow = nice_tf.fit(train, quiet=True)
    complete_train, complete_test, target = train.dropna(), test.dropna(), "total_bedrooms"
    features = pd.get_dummies(pd.concat([complete_train, complete_test]).drop(columns=target))
    regression = LinearRegression().fit(features[: len(complete_train)], complete_train[target])
    fills = (
        regression.predict(features[len(complete_train) :]),
        flow.impute(complete_test.assign(**{target: np.nan}))[target],
    )
    errors = [_compute_rmse(fill - complete_test[target]) for fill in fills]
    return [
        (
            f"housing, `{target}` hidden, RMSE",
            f"{errors[0]:.1f} (linear regression)",
            f"{errors[1]:.1f}",
        ),
        (
            "housing, detection AUC",
            "",
            f"{_compute_detection_auc(test, flow.sample(len(test))):.3f}",
        ),
    ]


def report_tables():
    def iter_rows():
        yield from run_isolated("tables.measure_adult")
        for name in ("titanic.csv", "taxis.csv"):
            yield from run_isolated("tables.measure_contradictions", name)
        for function in ("measure_next_week", "measure_housing", "measure_magic"):
            yield from run_isolated(f"tables.{function}")

    print_table("Tables", ["", "Peer", "Ours"], iter_rows())


def measure_anomaly_detection(path):
    """Train on half of the normal rows. Return three ROC-AUCs, and the others' quantiles."""
    with np.load(path) as archive:
        x, is_anomaly = archive["X"].astype(float), archive["y"] == 1
    normal = np.random.default_rng(0).permutation(x[~is_anomaly])
    train, held_out = np.split(normal, [len(normal) // 2])
    test = np.concatenate([held_out, x[is_anomaly]])
    labels, scaler = np.arange(len(test)) >= len(held_out), StandardScaler().fit(train)
    scores = nice_tf.fit(train, quiet=True).score(test)
    rankings = (
        -IsolationForest(random_state=0).fit(train).score_samples(test),
        NearestNeighbors()
        .fit(scaler.transform(train))
        .kneighbors(scaler.transform(test))[0]
        .mean(1),
        scores["anomaly_score"],
    )
    return [roc_auc_score(labels, ranking) for ranking in rankings], scores["quantile"][
        ~labels
    ].to_numpy()


def report_anomalies():
    def iter_rows():
        all_aucs, all_quantiles = [], []
        for path in sorted((get_data_directory() / "anomalies").glob("*.npz")):
            aucs, quantiles = run_isolated("tables.measure_anomaly_detection", path)
            all_aucs.append(aucs)
            all_quantiles.append(quantiles)
            yield path.stem, *(f"{auc:.3f}" for auc in aucs), _format_alert_rate(quantiles)
        means = (f"{auc:.3f}" for auc in np.mean(all_aucs, axis=0))
        yield "Mean", *means, _format_alert_rate(np.concatenate(all_quantiles))

    header = ["Set", "`IsolationForest`", "5 nearest neighbors", "Ours", "Normal rows under 0.01"]
    print_table("Anomalies: ROC-AUC", header, iter_rows())
