"""The literature that a methods text can cite."""

from typing import NamedTuple

__all__ = ["REFERENCES", "Reference"]


class Reference(NamedTuple):
    """A paper. An empty field is omitted from its citation."""

    #: The text that cites it, such as "Masters et al. 2021".
    label: str
    #: In BibTeX's syntax.
    authors: str
    title: str
    journal: str
    volume: str = ""
    page: str = ""
    doi: str = ""

    @property
    def year(self) -> str:
        """The year of publication."""
        return self.label.split()[-1]

    @property
    def key(self) -> str:
        """The BibTeX key, such as "Masters2021"."""
        return self.label.split()[0] + self.year

    def format_entry(self) -> str:
        """Return one line for a list of references."""
        doi = self.doi and f"doi:{self.doi}"
        return ", ".join(filter(None, [self.label, self.journal, self.volume, self.page, doi]))

    def format_bibtex(self) -> str:
        """Return a BibTeX entry that needs no journal macros."""
        fields = {"author": self.authors, "title": self.title and f"{{{self.title}}}"}
        fields |= {"journal": self.journal.replace("&", r"\&"), "year": self.year}
        fields |= {"volume": self.volume, "pages": self.page, "doi": self.doi}
        lines = (f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@article{{{self.key},\n{''.join(lines)}}}\n"


_ENTRIES = (
    Reference(
        "Astropy Collaboration 2022",
        "{Astropy Collaboration} and Price-Whelan, A. M. and Lim, P. L. and others",
        "The Astropy Project: Sustaining and Growing a Community-oriented Open-source Project and "
        "the Latest Major Release (v5.0) of the Core Package",
        *("ApJ", "935", "167", "10.3847/1538-4357/ac7c74"),
    ),
    Reference(
        "Baldwin et al. 1981",
        "Baldwin, J. A. and Phillips, M. M. and Terlevich, R.",
        "Classification parameters for the emission-line spectra of extragalactic objects",
        *("PASP", "93", "5", "10.1086/130766"),
    ),
    Reference("Blanton et al. 2001", "Blanton, M. R. and others", "", "AJ", "121", "2358"),
    Reference(
        "Cameron 2011",
        "Cameron, E.",
        "On the Estimation of Confidence Intervals for Binomial Population Proportions in "
        "Astronomy: The Simplicity and Superiority of the Bayesian Approach",
        *("PASA", "28", "128", "10.1071/AS10046"),
    ),
    Reference(
        "Cardelli et al. 1989",
        "Cardelli, J. A. and Clayton, G. C. and Mathis, J. S.",
        "The relationship between infrared, optical, and ultraviolet extinction",
        *("ApJ", "345", "245"),
    ),
    Reference(
        "Croom et al. 2021",
        "Croom, S. M. and others",
        "The SAMI Galaxy Survey: the third and final data release",
        *("MNRAS", "505", "991", "10.1093/mnras/stab229"),
    ),
    Reference(
        "Dey et al. 2019",
        "Dey, A. and Schlegel, D. J. and Lang, D. and others",
        "Overview of the DESI Legacy Imaging Surveys",
        *("AJ", "157", "168", "10.3847/1538-3881/ab089d"),
    ),
    Reference(
        "Dopita et al. 2016",
        "Dopita, M. A. and Kewley, L. J. and Sutherland, R. S. and Nicholls, D. C.",
        "Chemical abundances in high-redshift galaxies: a powerful new emission line diagnostic",
        *("Ap&SS", "361", "61", "10.1007/s10509-016-2657-8"),
    ),
    Reference(
        "Kauffmann et al. 2003",
        "Kauffmann, G. and Heckman, T. M. and Tremonti, C. and others",
        "The host galaxies of active galactic nuclei",
        *("MNRAS", "346", "1055", "10.1111/j.1365-2966.2003.07154.x"),
    ),
    Reference(
        "Kennicutt and Evans 2012",
        "Kennicutt, R. C. and Evans, N. J.",
        "Star Formation in the Milky Way and Nearby Galaxies",
        *("ARA&A", "50", "531", "10.1146/annurev-astro-081811-125610"),
    ),
    Reference(
        "Kewley et al. 2001",
        "Kewley, L. J. and Dopita, M. A. and Sutherland, R. S. and others",
        "Theoretical Modeling of Starburst Galaxies",
        *("ApJ", "556", "121", "10.1086/321545"),
    ),
    Reference(
        "Marino et al. 2013",
        "Marino, R. A. and Rosales-Ortega, F. F. and others",
        "The O3N2 and N2 abundance indicators revisited: improved calibrations based on CALIFA "
        "and Te-based literature data",
        *("A&A", "559", "A114", "10.1051/0004-6361/201321956"),
    ),
    Reference(
        "Masters et al. 2021",
        "Masters, K. L. and Krawczyk, C. and Shamsi, S. and others",
        "Galaxy Zoo: 3D -- crowdsourced bar, spiral, and foreground star masks for MaNGA target "
        "galaxies",
        *("MNRAS", "507", "3923", "10.1093/mnras/stab2282"),
    ),
    Reference(
        "Pettini and Pagel 2004",
        "Pettini, M. and Pagel, B. E. J.",
        "[OIII]/[NII] as an abundance indicator at high redshift",
        *("MNRAS", "348", "L59", "10.1111/j.1365-2966.2004.07591.x"),
    ),
    Reference(
        "Schlafly and Finkbeiner 2011",
        "Schlafly, E. F. and Finkbeiner, D. P.",
        "Measuring Reddening with Sloan Digital Sky Survey Stellar Spectra and Recalibrating SFD",
        *("ApJ", "737", "103", "10.1088/0004-637X/737/2/103"),
    ),
    Reference(
        "Stasinska et al. 2006",
        r"Stasi{\'n}ska, G. and Cid Fernandes, R. and Mateus, A. and others",
        "Semi-empirical analysis of Sloan Digital Sky Survey galaxies - III. "
        "How to distinguish AGN hosts",
        *("MNRAS", "371", "972"),
    ),
    Reference(
        "Spindler et al. 2026",
        r"Spindler, A. and Walmsley, M. and Masters, K. L. and G{\'e}ron, T. and Garland, I. L. "
        "and Simmons, B. D. and Popp, J. J.",
        "Deep Learning Segmentation of Spiral Arms and Bars for 600,000 Galaxies in DESI",
        "arXiv:2606.16507",
    ),
    Reference(
        "Westfall et al. 2019",
        "Westfall, K. B. and Cappellari, M. and Bershady, M. A. and others",
        "The Data Analysis Pipeline for the SDSS-IV MaNGA IFU Galaxy Survey: Overview",
        *("AJ", "158", "231", "10.3847/1538-3881/ab44a2"),
    ),
)
#: By label, in alphabetical order. A text cites a paper by containing its label.
REFERENCES = frozendict({entry.label: entry for entry in _ENTRIES})
