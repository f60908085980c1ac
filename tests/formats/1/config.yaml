datasets:
  case:
    path: table.csv
    target: y
    missing: fill
    log: [y]
    degree: {a: 2}
    interactions:
    - [a, shop]
    ridge: 1
    huber: true
    predict: new.csv
    test: 0.2
    require:
      cv.r2: {min: 0.5}
