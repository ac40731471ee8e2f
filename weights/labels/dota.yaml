names: [__background__, plane, baseball-diamond, bridge, ground-track-field, small-vehicle, large-vehicle, ship,
  tennis-court, basketball-court, storage-tank, soccer-ball-field, roundabout, harbor, swimming-pool, helicopter]
ids: [null, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]
