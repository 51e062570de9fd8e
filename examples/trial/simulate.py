"""Writes the made-up patients of three hospitals to `sites/`. Needs numpy and pandas."""

from pathlib import Path

import numpy as np
import pandas as pd

# Each hospital's size, mean age and baseline risk.
HOSPITALS = {"east": (220, 58, 0.0), "north": (300, 63, 0.4), "west": (180, 67, -0.3)}
FOLLOW_UP_MONTHS = 36


def patients(random: np.random.Generator, number: int, size: int, mean_age: float, risk: float) -> pd.DataFrame:
    age = random.normal(mean_age, 9, size).round()
    bmi = random.normal(27, 4, size).round(1)
    female, smoker, treated = (random.binomial(1, share, size) for share in (0.5, 0.3, 0.5))
    stage = random.choice([1, 2, 3], size, p=[0.45, 0.35, 0.2])
    frailty = 0.03 * (age - 60) + 0.5 * smoker + 0.3 * (stage - 2) - 0.5 * treated + risk
    death = np.ceil(random.exponential(26 * np.exp(-frailty)))
    last_seen = np.minimum(np.ceil(random.exponential(90, size)), FOLLOW_UP_MONTHS)
    months = np.minimum(death, last_seen)
    cholesterol = random.normal(4 + 0.05 * bmi, 0.9).round(2)
    return pd.DataFrame({
        "hospital": number,
        "age": age,
        "female": female,
        "bmi": bmi,
        "smoker": smoker,
        "treated": treated,
        "stage": stage,
        "cholesterol": np.where(random.random(size) < 0.1, np.nan, cholesterol),
        "pressure": random.normal(85 + 0.4 * age + 0.9 * bmi - 6 * treated + 8 * risk, 11).round(),
        "relapsed": random.binomial(1, 1 / (1 + np.exp(-1.5 * frailty))),
        "visits": random.poisson(0.2 * months * np.exp(frailty / 2)),
        "cost": random.gamma(4, 900 * np.exp(frailty / 2)).round(),
        "months": months,
        "died": (death <= last_seen).astype(int),
    })


def main() -> None:
    random = np.random.default_rng(1)
    for number, (name, profile) in enumerate(HOSPITALS.items(), start=1):
        folder = Path(__file__).parent / "sites" / name
        folder.mkdir(parents=True, exist_ok=True)
        patients(random, number, *profile).to_csv(folder / "patients.csv", index=False, float_format="%g", na_rep="NA")


if __name__ == "__main__":
    main()
