datasets:
  case:
    path: table.csv
    target: y
    derive: {m: month(day), east: shop == 'east', w: 1 + abs(b) / 30}
    where: b < 70
    features: [a, b, m, shop]
    interactions: [[b, east]]
    reference: {shop: south}
    weights: w
    errors: hc1
    missing: fill
    validation: 0.2
    test: {last: 10}
    ridge: 1
    lasso: [0.01, 0.1]
    huber: true
    headline: lasso
    compare: {line: {}, curve: {degree: {a: 2}}}
    predict: new.csv
    require: {gd.status: {is: converged}, ols.coefficients.a: {near: 3, within: 0.5}}
