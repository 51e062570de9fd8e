//! The requests for secure sums, as protocol messages.

use fedra_proto as proto;

use crate::protocol::sums::{Encoding, Gate, Masking, Sum};

impl From<Masking> for proto::Masking {
    fn from(Masking { count_to, roster, sealed_key, sums }: Masking) -> Self {
        Self { count_to, roster, sealed_key: sealed_key.into(), sums: sums.into_iter().map(Into::into).collect() }
    }
}

impl From<proto::Masking> for Masking {
    fn from(proto::Masking { count_to, roster, sealed_key, sums }: proto::Masking) -> Self {
        Self { count_to, roster, sealed_key: sealed_key.into(), sums: sums.into_iter().map(Into::into).collect() }
    }
}

impl From<Sum> for proto::Sum {
    fn from(Sum { number, ids, hint, encoding, min_rows, gate }: Sum) -> Self {
        let encoding = match encoding {
            Encoding::Whole => proto::sum::Encoding::Whole,
            Encoding::Narrow => proto::sum::Encoding::Narrow,
            Encoding::Wide => proto::sum::Encoding::Wide,
            Encoding::Widest => proto::sum::Encoding::Widest,
        };
        let (gate, blanks) = match gate {
            Gate::None => (proto::sum::Gate::None, Vec::new()),
            Gate::Pooled => (proto::sum::Gate::Pooled, Vec::new()),
            Gate::ByCell => (proto::sum::Gate::ByCell, Vec::new()),
            Gate::Without(blanks) => (proto::sum::Gate::Without, blanks),
            Gate::WithoutColumns(blanks) => (proto::sum::Gate::WithoutColumns, blanks),
        };
        Self { number, ids, hint, encoding: encoding.into(), min_rows, gate: gate.into(), blanks }
    }
}

impl From<proto::Sum> for Sum {
    fn from(sum: proto::Sum) -> Self {
        let encoding = match sum.encoding() {
            proto::sum::Encoding::Whole => Encoding::Whole,
            proto::sum::Encoding::Narrow => Encoding::Narrow,
            proto::sum::Encoding::Wide => Encoding::Wide,
            proto::sum::Encoding::Widest => Encoding::Widest,
        };
        let gate = match sum.gate() {
            proto::sum::Gate::None => Gate::None,
            proto::sum::Gate::Pooled => Gate::Pooled,
            proto::sum::Gate::ByCell => Gate::ByCell,
            proto::sum::Gate::Without => Gate::Without(sum.blanks),
            proto::sum::Gate::WithoutColumns => Gate::WithoutColumns(sum.blanks),
        };
        Self { number: sum.number, ids: sum.ids, hint: sum.hint, encoding, min_rows: sum.min_rows, gate }
    }
}
