from camn_service.cli import main

main()
