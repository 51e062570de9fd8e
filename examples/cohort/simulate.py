"""Writes the made-up patients and laboratory results of four hospitals to `sites/`."""

import csv
import math
import random
from datetime import date, timedelta
from pathlib import Path

# Each hospital's number of patients, and how much frailer they are than usual.
HOSPITALS = {"east": (420, -0.4), "north": (600, 0.1), "south": (60, 0.2), "west": (320, 0.5)}
PATIENT_COLUMNS = ["patient_id", "sex", "born", "admitted", "treatment", "diabetes", "complication", "last_seen", "died"]
END_OF_STUDY = date(2024, 12, 31)


def chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


def person(draw: random.Random, name: str, frailty: float) -> tuple[list[object], list[list[object]]]:
    """One row of patients.csv, and that person's rows of labs.csv."""
    admitted = date(2016, 1, 1) + timedelta(days=draw.randrange(6 * 365))
    age, is_male, has_diabetes = min(draw.gauss(67, 10), 95), draw.random() < 0.55, draw.random() < 0.25
    creatinine = draw.lognormvariate(math.log(85) + 0.006 * (age - 67) + 0.12 * is_male, 0.22)
    had_surgery = draw.random() < chance(-0.03 * (age - 67))
    risk = frailty + 0.04 * (age - 67) + 0.4 * has_diabetes + 1.1 * math.log(creatinine / 85)
    had_complication = draw.random() < chance(risk - 1.4 + 0.6 * had_surgery)
    death = admitted + timedelta(days=1 + int(draw.weibullvariate(2400, 1.2) * math.exp(0.3 * had_surgery - risk / 1.2)))
    last_seen = min(death, END_OF_STUDY, admitted + timedelta(days=1 + int(draw.expovariate(1 / 6000))))
    row: list[object] = [
        name,
        "male" if is_male else "female",
        admitted - timedelta(days=round(365.25 * age)),
        admitted,
        "surgery" if had_surgery else "medical",
        int(has_diabetes),
        int(had_complication),
        last_seen,
        int(last_seen == death),
    ]
    labs: list[list[object]] = []
    for _ in range(draw.choice([0, 1, 1, 1, 2, 2, 2, 3])):
        day = admitted - timedelta(days=draw.randrange(90))
        labs.append([name, day, "creatinine", round(creatinine * draw.lognormvariate(0, 0.05))])
    if draw.random() < 0.4:
        labs.append([name, admitted, "haemoglobin", round(draw.gauss(13.5, 1.5), 1)])
    return row, labs


def write(path: Path, header: list[str], rows: list[list[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([list(header), *rows])


def main() -> None:
    draw = random.Random(17)
    for hospital, (size, frailty) in HOSPITALS.items():
        people = [person(draw, f"{hospital[0].upper()}{number:04}", frailty) for number in range(1, size + 1)]
        folder = Path(__file__).parent / "sites" / hospital
        write(folder / "patients.csv", PATIENT_COLUMNS, [row for row, _ in people])
        write(folder / "labs.csv", ["patient_id", "taken", "test", "value"], [lab for _, labs in people for lab in labs])


if __name__ == "__main__":
    main()
