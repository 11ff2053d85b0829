from vlashift.experiments.cli import main

raise SystemExit(main())
