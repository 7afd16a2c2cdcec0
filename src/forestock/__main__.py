from forestock.cli import main

raise SystemExit(main())
