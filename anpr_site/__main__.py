from anpr_site.cli import main

main()
