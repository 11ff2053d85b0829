from vlashift.cli import main

raise SystemExit(main())
