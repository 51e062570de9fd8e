use super::*;
use crate::support::site::Site;

/// A linear model with a loss of the script's own, and its gradient over any rows by hand.
const LINEAR: &str = "
    linear = function(List[Unknown] parameters, Matrix[Double] X) return (Matrix[Double] Y) { Y = X %*% as.matrix(parameters['w']) }
    halfSquares = function(Matrix[Double] scores, Matrix[Double] y) return (Matrix[Double] losses) { losses = (scores - y) ^ 2 / 2 }
    slope = function(Matrix[Double] w, Matrix[Double] X, Matrix[Double] y) return (Matrix[Double] g) { g = t(X) %*% (X %*% w - y) / nrow(X) }
    weightsOf = function(List[Unknown] fit) return (Matrix[Double] w) { all = as.list(fit['parameters']); w = as.matrix(all[1]) }
    X = as.matrix(P[, list('dose', 'cost')]) / 1e4; y = as.matrix(P[, 'died'])
    A = as.matrix(L[, list('dose', 'cost')]) / 1e4; b = as.matrix(L[, 'died'])
    w0 = matrix('1 -1', 2, 1); layers = list(customLayer('linear', list(w=w0)))\n";

/// A batch of 600 takes each site's rows a whole number of times, so it is all of that site's rows.
fn whole_batches() -> Scratch {
    dealt(HEADER, &patients(1100, 1), &[600, 300, 200])
}

fn error_of(options: &str, by_hand: &str, flags: &[&str]) -> f64 {
    let script = format!(
        "{LINEAR}fit = neuralNetwork(X, y, layers, loss='halfSquares', batchSize=600, rate=0.5, {options}, verbose=FALSE)
         w = w0; {by_hand}
         print(max(abs(weightsOf(fit) - w)))"
    );
    numbers(&run(&whole_batches(), &script, flags))[0]
}

#[test]
fn averaging_single_steps_is_gradient_descent_on_the_pooled_rows() {
    let (plain, by_hand) =
        ("optimiser='sgd', momentum=0, rounds=3, decay=0.1", "for (i in 1:3) w = w - 0.5 * (slope(w, A, b) + 0.1 * w)");
    assert!(error_of(plain, by_hand, APART) < 1e-13 && error_of(plain, by_hand, COHORT) < 1e-13);
    let in_singles = error_of(&format!("{plain}, precision='single'"), by_hand, APART);
    assert!((1e-12..1e-5).contains(&in_singles), "{in_singles}");
}

#[test]
fn fedprox_and_momentum_act_at_each_site() {
    let by_hand = "w = 0; ends = matrix('0 600 900 1100', 4, 1)
        for (s in 1:3) {
          first = as.scalar(ends[s]) + 1; last = as.scalar(ends[s + 1]); own = w0; v = 0
          for (i in 1:4) { v = 0.8 * v + slope(own, A[first:last, ], b[first:last, ]) + 0.3 * (own - w0); own = own - 0.5 * v }
          w = w + own * (last - first + 1) / 1100
        }";
    assert!(error_of("optimiser='sgd', momentum=0.8, rounds=1, epochs=4, proximal=0.3", by_hand, APART) < 1e-13);
}

#[test]
fn the_coordinators_adam_takes_the_sites_mean_step_for_a_gradient() {
    let by_hand = "m = 0; v = 0
        for (i in 1:3) {
          g = 0.5 * slope(w, A, b); m = 0.9 * m + 0.1 * g; v = 0.99 * v + 0.01 * g ^ 2
          w = w - 0.2 * m / (1 - 0.9 ^ i) / (sqrt(v / (1 - 0.99 ^ i)) + 1e-3)
        }";
    assert!(
        error_of("optimiser='sgd', momentum=0, rounds=3, aggregation='adam', serverRate=0.2", by_hand, APART) < 1e-13
    );
}

#[test]
fn every_layer_trains_alike_in_both_precisions() {
    let script = "X = sin(as.matrix(P[, 'dose']) %*% t(seq(1, 32))); y = as.matrix(P[, 'died'])
        images = list(convolutionLayer(3, 2, 'relu', padding=1), poolingLayer(2, stride=1), batchNormLayer('tanh'), poolingLayer(2),
                      convolutionLayer(2, 1), poolingLayer(2, 'mean'), dropoutLayer(0.2), denseLayer(4), layerNormLayer('sigmoid'), denseLayer(1))
        words = list(embeddingLayer(3, vocabulary=200, columns=30), denseLayer(1))
        for (i in 1:2) {
          found = list()
          for (p in 1:2) {
            if (i == 1) { layers = images; Z = X } else { layers = words; Z = round(100 * X + 100) / cbind(matrix(1, 1, 30), matrix(99, 1, 2)) }
            [fit, history] = neuralNetwork(Z, y, layers, family='binomial', image=list(2, 4, 4), optimiser='sgd', rate=0.01, rounds=2,
                                           epochs=0.1, precision=ifelse(p == 1, 'double', 'single'), seed=1, verbose=FALSE)
            found = append(found, predict(fit, Z))
          }
          print(sum(abs(as.matrix(found[1]) - as.matrix(found[2]))) / sum(abs(as.matrix(found[1]) - 0.5)))
        }";
    let errors = numbers(&run(&three_sites(), script, APART));
    assert!(errors.len() == 2 && errors.iter().all(|error| (1e-12..1e-3).contains(error)), "{errors:?}");
}

#[test]
fn class_weights_move_the_chances_as_they_would_the_prior() {
    let script = "T = P[P[, 'died'] == 0 | P[, 'dose'] > 500, ]
        for (i in 1:3) {
          weights = 'none'; if (i == 2) weights = 'balanced'; if (i == 3) weights = list(1, 1000)
          fit = neuralNetwork(matrix(0, nrow(T), 1) * as.matrix(T[, 'dose']), as.matrix(T[, 'died']), list(denseLayer(1)), family='binomial',
                              classWeights=weights, optimiser='sgd', momentum=0, rate=1, batchSize=400, rounds=40, verbose=FALSE)
          print(as.scalar(predict(fit, matrix(0, 1, 1))))
        }
        print(mean(T[, 'died']))";
    let [plain, balanced, stated, share] = numbers(&run(&three_sites(), script, COHORT))[..] else { panic!() };
    assert!(
        share < 0.3 && (plain - share).abs() < 0.03 && (balanced - 0.5).abs() < 0.04 && stated > 0.95,
        "{plain} {balanced} {stated}"
    );
}

#[test]
fn rows_that_are_sorted_by_class_are_shuffled_and_stream_with_the_same_bits() {
    let mut rows = patients(1500, 1);
    rows.sort_by_key(|row| row.rsplit(',').nth(1).unwrap().to_owned());
    let script = "P = federated('patients', type='frame'); y = as.matrix(P[, 'died'])
        fit = neuralNetwork(0 * y, y, list(denseLayer(1)), family='binomial', optimiser='sgd', momentum=0, rate=0.5, rounds=1, seed=1,
                            verbose=FALSE)
        print(as.scalar(predict(fit, matrix(0, 1, 1))) - mean(y))";
    let settings = "[data_sets.patients]\nfile = 'pooled.csv'\nrelease = 'rows'";
    let [in_memory, streamed] = ["never", "always"].map(|mode| {
        let site = Site::start(dealt(HEADER, &rows, &[]), settings, |worker| {
            worker.env("FEDRA_STREAM", mode);
        });
        numbers(&site.run(script))[0]
    });
    assert!(in_memory.abs() < 0.1 && streamed == in_memory, "{in_memory} {streamed}");
}

#[test]
fn validation_shares_the_round_trips_and_the_best_round_is_kept() {
    let fit = |rounds: usize| {
        format!(
            "{PRELUDE}[fit, history] = neuralNetwork('died ~ age + dose + arm + smoker', data=P, rounds={rounds}, rate=0.05, patience=3,
                 layers=list(denseLayer(16, 'relu'), denseLayer(1)), validation=P[P[, 'dose'] < 20, ], seed=1, verbose=FALSE)\n"
        )
    };
    let check = "kept = as.scalar(fit['rounds']); scores = evaluate(fit, P[P[, 'dose'] < 20, ], verbose=FALSE)
        print(nrow(history) - kept); print(as.scalar(scores['all', 'log loss']) - min(history[, 'validation']))";
    let scratch = three_sites();
    for flags in [APART, COHORT] {
        let [after_best, difference] = numbers(&scratch.run(&(fit(200) + check), flags))[..] else { panic!() };
        assert!(after_best == 3.0 && difference.abs() < 1e-12, "{after_best} {difference}");
        let rounds = |count| {
            (0..2).map(|_| scratch.run_with_stats(&fit(count), flags).1["rounds"].as_u64().unwrap()).min().unwrap()
        };
        assert_eq!(rounds(3) - rounds(1), 2, "{flags:?}");
    }
}

#[test]
fn a_site_of_few_rows_trains_only_within_a_cohort() {
    let scratch = dealt(HEADER, &patients(100, 1), &[60, 37, 3, 0]);
    let script = "y = as.matrix(P[, 'died']); fit = neuralNetwork(cbind(y, 1 - y), y, list(denseLayer(1)), rounds=1, verbose=FALSE)";
    run(&scratch, script, COHORT).printed();
    run(&scratch, script, APART).assert_fails(3, &["site south", "`min_rows`"]);
    run(&three_sites(), &script.replace("rounds=1", "batchSize=4"), COHORT).assert_fails(3, &["batches of at least 5"]);
    run(&three_sites(), script, &[APART, &["--model-updates", "off"]].concat()).assert_fails(3, &["`model_updates`"]);
}

#[test]
fn a_network_that_cannot_work_is_an_error() {
    let scratch = three_sites();
    for (arguments, phrase) in [
        ("X, y, list(denseLayer(3)), family='binomial'", "end with `denseLayer(1)`"),
        ("X, y, list(denseLayer(2))", "add 1 to labels from 0"),
        ("X, y, list(denseLayer(1, 'sigmoid')), family='binomial'", "takes no `activation`"),
        ("X, y, list(denseLayer(1, 'elu'))", "`activation` is"),
        ("X, y, denseLayer(1)", "a list of layers"),
        ("X, y, list(dropoutLayer(0.5))", "no weights to learn"),
        ("X, y, list(convolutionLayer(2), denseLayer(1))", "state `image="),
        ("X, y, list(denseLayer(1)), image=list(1, 3, 3)", "`image` has 9 cells"),
        ("X, y, list(embeddingLayer(2, 5), denseLayer(1))", "whole numbers from 1"),
        ("cbind(X, as.matrix(P[, 'age'])), y, list(denseLayer(1))", "missing or infinite values in age"),
        ("X * 1e9, y, list(denseLayer(1)), optimiser='sgd'", "no longer finite"),
        ("X, y, list(denseLayer(1)), aggregation='median'", "`aggregation` is"),
        ("X, y, list(denseLayer(1)), precision='half'", "\"double\" or \"single\""),
        ("X, y, layers, validation=list(X[, list('cost', 'dose')], y)", "in training it was dose"),
        ("X, y, layers, validation=list(X, cbind(y, y))", "`validation`"),
        ("y, y, list(embeddingLayer(2, 5), denseLayer(1)), validation=list(y + 5, y)", "whole numbers from 1"),
        ("X, y, list(denseLayer(1000000000))", "200 million weights"),
        ("'cost ~ dose', P, list(denseLayer(1, 'relu'))", "takes no `activation`"),
        ("'died ~ dose', P, list(denseLayer(1)), loss='total'", "state `family`"),
        ("X, y, layers, loss='total'", "each row's loss"),
        ("X, y, list(customLayer('lineal'))", "did you mean \"linear\""),
    ] {
        let total = "total = function(Matrix[Double] s, Matrix[Double] y) return (Double t) { t = sum(s - y) }\n";
        run(&scratch, &format!("{LINEAR}{total}neuralNetwork({arguments})"), APART).assert_fails(1, &[phrase]);
    }
    let swapped = "fit = neuralNetwork(X, y, layers, rounds=1); p = predict(fit, P[, list('cost', 'age')])";
    run(&scratch, &format!("{LINEAR}{swapped}"), APART).assert_fails(1, &["dose"]);
}

#[test]
fn training_goes_on_from_the_weights_of_a_fit() {
    let script = format!(
        "{LINEAR}layers = list(denseLayer(3, bias=FALSE), activationLayer('tanh'), denseLayer(1))
         whole = neuralNetwork(X, y, layers, batchSize=600, rounds=3, seed=1, verbose=FALSE)
         begun = neuralNetwork(X, y, layers, batchSize=600, rounds=1, seed=1, verbose=FALSE)
         ended = neuralNetwork(X, y, layers, batchSize=600, rounds=2, seed=2, verbose=FALSE, start=begun)
         print(max(abs(weightsOf(whole) - weightsOf(ended))))
         print(max(abs(weightsOf(whole) - weightsOf(begun))))
         print(length(as.list(ended['parameters'])))"
    );
    let found = numbers(&run(&whole_batches(), &script, APART));
    assert!(found[0] < 1e-13 && found[1] > 1e-6 && found[2] == 3.0, "{found:?}");
}
