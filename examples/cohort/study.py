"""The study of `study.dml`, in Python."""

from pathlib import Path

import fedra


def analysis(federation: fedra.Federation) -> fedra.Study:
    patients = federation.table("patients")
    labs = federation.table("labs")

    creatinine = labs[labs["test"] == "creatinine"].summarise(
        "patient_id", order_by="taken", creatinine=("value", "last")
    )
    patients = patients.merge(creatinine, how="left", on="patient_id")
    patients["age"] = (patients["admitted"] - patients["born"]) // 365.25
    patients["years"] = (patients["last_seen"] - patients["admitted"]) / 365.25

    return federation.study(
        "surgery",
        table1=patients[["treatment", "age", "sex", "diabetes", "creatinine"]].describe(by="treatment"),
        logistic=patients.regression(
            "complication ~ treatment + ns(age, 3) + diabetes + log(creatinine)", family="binomial"
        ),
        mixed=patients.regression("complication ~ treatment + age + diabetes + (1 | site)", family="binomial"),
        cox=patients.regression("Surv(years, died) ~ treatment + age + diabetes + strata(site)"),
        survival=patients.kaplan_meier("Surv(years, died) ~ treatment", times=[1, 3, 5]),
    )


if __name__ == "__main__":
    with fedra.simulate(Path(__file__).parent / "sites", secure_sums=True) as simulated:
        print(analysis(simulated).run().printed, end="")
